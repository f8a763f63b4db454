#include "ops/lora/fitting.h"

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "models/guesses.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

bool holds_reals(const engine::Step& step) {
  return step.type().kind == DTypeKind::Float || step.type().kind == DTypeKind::Quantized;
}

StepPtr as_f32(const StepPtr& step) { return cast_step(step, DType::F32); }

/// The matrix at `index` of a stack.
StepPtr matrix_at(const StepPtr& stack, std::int64_t index) {
  Box box = whole(stack->shape());
  box[0] = {index, 1};
  return reshape_step(slice_step(stack, box), {box[1].count, box[2].count});
}

StepPtr sum_of(const Adapted& tensor) {
  const StepPtr base = as_f32(tensor.base);
  const StepPtr left = as_f32(tensor.left);
  const StepPtr right = as_f32(tensor.right);
  const auto scale = static_cast<float>(tensor.scale);
  const Shape& shape = base->shape();
  if (shape.size() < 3) {
    return reshape_step(added_product_step(reshape_step(base, {left->shape()[0], shape.back()}),
                                           left, right, scale),
                        shape);
  }
  std::vector<StepPtr> experts;
  experts.reserve(shape[0]);
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    experts.push_back(reshape_step(
        added_product_step(matrix_at(base, i), matrix_at(left, i), matrix_at(right, i), scale),
        {1, shape[1], shape[2]}));
  }
  return concat_step(experts, 0);
}

class Fitter {
 public:
  Fitter(const Catalog& model, const AdapterContents& adapter, const Matches& matches)
      : model_(model), adapter_(adapter), ties_(matches.ties) {
    for (const TensorInfo& info : model.entries().infos) {
      if (!info.name.ends_with(models::kConv1dAttentionWeight) || info.shape.size() != 2) continue;
      has_conv1d_ = info.shape[0] < info.shape[1];
      break;
    }
  }

  Adapted fit(const std::string& name, const Change& change) const {
    const std::size_t index = model_.index_of(change.source);
    model_.require_known(index);
    Adapted tensor{.source = change.source, .base = model_.step(index)};
    if (change.replacement != nullptr) replace(name, change.replacement->values, tensor);
    if (change.update == nullptr && change.bias_update == nullptr) return tensor;
    if (!holds_reals(*tensor.base)) {
      fail(ErrorCode::Unsupported, "{}: it is {}, so an adapter cannot be added to it",
           model_.describe(index), tensor.base->type().name);
    }
    if (change.update != nullptr) add_update(name, *change.update, tensor);
    if (change.bias_update != nullptr) add_bias(name, *change.bias_update, tensor);
    return tensor;
  }

  /// Throws unless the embedding and the head were resized alike.
  std::optional<std::int64_t> new_vocabulary_size(const FittedAdapter& fit) const {
    std::optional<std::int64_t> size;
    for (const auto& [name, tensor] : fit.tensors) {
      if (tensor.base->shape() != shape_in_model(tensor.source)) size = tensor.base->shape()[0];
    }
    if (!size) return size;
    for (const std::string& name : resizable()) {
      const auto found = fit.tensors.find(name);
      if (found == fit.tensors.end() && !model_.find(name)) continue;
      const Shape& shape =
          found == fit.tensors.end() ? shape_in_model(name) : found->second.base->shape();
      if (!shape.empty() && shape[0] == *size) continue;
      fail(ErrorCode::ShapeMismatch,
           "{}: it resizes the vocabulary to {}, but leaves {} of {} as {}", adapter_.place,
           grouped(*size), in_quotes(name), model_.place(), to_string(shape));
    }
    return size;
  }

 private:
  const Shape& shape_in_model(const std::string& name) const {
    return model_.info(model_.index_of(name)).shape;
  }

  std::vector<std::string> resizable() const {
    if (!ties_) return {};
    return {ties_->embedding, ties_->head, std::string(schemes::module_of(ties_->head)) + ".bias"};
  }

  [[noreturn]] void fail_to_fit(const std::string& name, std::string_view what, const Shape& shape,
                                const Shape& wanted) const {
    fail(ErrorCode::ShapeMismatch,
         "{}: its {} for {} is {}, but {} needs {}; was it trained on another model?",
         adapter_.place, what, in_quotes(name), to_string(shape), model_.place(),
         to_string(wanted));
  }

  void replace(const std::string& name, const StepPtr& values, Adapted& tensor) const {
    Shape wanted = shape_in_model(tensor.source);
    const Shape& shape = values->shape();
    if (std::ranges::count(resizable(), name) != 0 && !wanted.empty() && !shape.empty() &&
        shape[0] != 0) {
      wanted[0] = shape[0];
    }
    if (shape != wanted) fail_to_fit(name, "tensor", shape, shape_in_model(tensor.source));
    if (holds_reals(*values) != holds_reals(*tensor.base)) {
      fail(ErrorCode::Unsupported, "{}: its tensor for {} is {}, but {} has it as {}",
           adapter_.place, in_quotes(name), values->type().name, model_.place(),
           tensor.base->type().name);
    }
    tensor.base = values;
    tensor.is_replaced = true;
  }

  /// PEFT goes by the layer's class, and overrules `fan_in_fan_out`. In transformers only the
  /// family of GPT-2 has `Conv1D` layers, which it names so, and whose `c_attn` is wider than long.
  bool is_conv1d(std::string_view name, bool flag) const {
    if (models::is_named_as_conv1d(schemes::module_of(name))) return has_conv1d_.value_or(flag);
    const std::optional<formats::Settings> config = model_.origin().config();
    return flag && (!config || !(*config)["model_type"].is_set() || (*config)["auto_map"].is_set());
  }

  /// Whether the weight is stored [inputs, outputs].
  bool is_turned(const std::string& name, const Update& update, const Shape& shape) const {
    const Shape& a = update.a->shape();
    const Shape& b = update.b->shape();
    if (a.size() != 2) return false;
    if (update.layer == Update::Layer::Embedding) return true;
    const bool flag = update.layer == Update::Layer::FanInFanOut;
    return flag && a[1] != b[0] ? shape == Shape{a[1], b[0]} : is_conv1d(name, flag);
  }

  void add_update(const std::string& name, const Update& update, Adapted& tensor) const {
    const Shape& shape = tensor.base->shape();
    const bool turned = is_turned(name, update, shape);
    tensor.left = turned ? transpose_step(update.a, 0, 1) : update.b;
    tensor.right = turned ? transpose_step(update.b, 0, 1) : update.a;
    tensor.scale = update.scale;
    Shape product = tensor.left->shape();
    product.back() = tensor.right->shape().back();
    if (product != shape) fail_to_fit(name, "update", product, shape);
    if (!update.magnitudes) return;
    const bool by_column = turned && !update.scales_stored_rows;
    tensor.lines = by_column ? Lines::Columns : Lines::Rows;
    tensor.lengths = update.magnitudes;
    if (const Shape wanted{shape[by_column ? 1 : 0]}; tensor.lengths->shape() != wanted) {
      fail_to_fit(name, "vector of magnitudes", tensor.lengths->shape(), wanted);
    }
  }

  void add_bias(const std::string& name, const Update& update, Adapted& tensor) const {
    const Shape& shape = update.bias->shape();
    if (shape.size() != 1 || shape != tensor.base->shape()) {
      fail_to_fit(name, "lora_B.bias", shape, tensor.base->shape());
    }
    static constexpr std::array<float, 1> kOne{1};
    tensor.left = engine::memory_step(Tensor::wrap(kOne, {1, 1}));
    tensor.right = reshape_step(update.bias, {1, shape[0]});
    tensor.scale = update.scale;
  }

  const Catalog& model_;
  const AdapterContents& adapter_;
  const std::optional<models::Ties>& ties_;
  std::optional<bool> has_conv1d_;  // Unknown, if there is no `c_attn`.
};

}  // namespace

StepPtr Adapted::merged() const {
  if (!left) return base;
  return lengths ? with_lengths_step(sum_of(*this), as_f32(lengths), lines) : sum_of(*this);
}

StepPtr Adapted::length_factors() const {
  return length_factors_step(sum_of(*this), as_f32(lengths), lines);
}

FittedAdapter fit_adapter(const Catalog& model, const AdapterContents& adapter,
                          const Matches& matches) {
  const Fitter fitter(model, adapter, matches);
  FittedAdapter fit;
  for (const auto& [name, change] : matches.changes) {
    check_stop();
    fit.tensors[name] = fitter.fit(name, change);
  }
  fit.new_vocabulary_size = fitter.new_vocabulary_size(fit);
  return fit;
}

}  // namespace loadstone::lora
