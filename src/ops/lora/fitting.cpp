#include "ops/lora/fitting.h"

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "models/guesses.h"
#include "models/pieces.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

bool holds_reals(const engine::Step& step) {
  return step.type().kind == DTypeKind::Float || step.type().kind == DTypeKind::Quantized;
}

StepPtr as_f32(const StepPtr& step) { return cast_step(step, DType::F32); }

StepPtr with_product(const StepPtr& matrix, const Term& term) {
  return added_product_step(matrix, as_f32(term.left), as_f32(term.right),
                            static_cast<float>(term.scale));
}

/// As in PEFT's layers, each DoRA measures its lengths on the base with its own product alone.
StepPtr with_terms(const StepPtr& values, const std::vector<Term>& terms) {
  const Shape matrix{terms.front().left->shape().front(), terms.front().right->shape().back()};
  const StepPtr base = reshape_step(as_f32(values), matrix);
  StepPtr sum = base;
  for (const Term& term : terms) {
    const bool is_first = sum == base;
    sum = with_product(sum, term);
    if (!term.lengths) continue;
    sum = is_first ? with_lengths_step(sum, as_f32(term.lengths), term.lines)
                   : with_factors_step(sum, term.length_factors(base), term.lines);
  }
  return reshape_step(sum, values->shape());
}

/// The rows of `matrix` with some taken from elsewhere. `rows` maps each of those to its step and
/// its row there. Null if they would leave a gap after the matrix's end.
StepPtr with_rows_from(const StepPtr& matrix,
                       const std::map<std::int64_t, std::pair<StepPtr, std::int64_t>>& rows) {
  std::vector<std::pair<StepPtr, Range>> runs;
  const std::int64_t own_rows = matrix->shape().front();
  std::int64_t done = 0;
  for (const auto& [index, from] : rows) {
    if (index > std::max(done, own_rows)) return nullptr;
    if (index > done) runs.emplace_back(matrix, Range{done, index - done});
    if (runs.empty() || runs.back().first != from.first ||
        runs.back().second.last() + 1 != from.second)
      runs.emplace_back(from.first, Range{from.second, 0});
    ++runs.back().second.count;
    done = index + 1;
  }
  if (done < own_rows) runs.emplace_back(matrix, Range{done, own_rows - done});
  std::vector<StepPtr> pieces;
  pieces.reserve(runs.size());
  for (const auto& [step, range] : runs) pieces.push_back(models::piece_of(step, 0, range));
  return models::joined(std::move(pieces), 0);
}

Shape without_last_ones(Shape shape) {
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  return shape;
}

class Fitter {
 public:
  Fitter(const Catalog& model, const Matches& matches)
      : model_(model), place_(matches.place), ties_(matches.ties) {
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
    if (change == Change{change.source, change.replacement}) return tensor;
    if (!holds_reals(*tensor.base)) {
      fail(ErrorCode::Unsupported, "{}: it is {}, so an adapter cannot be added to it",
           model_.describe(index), tensor.base->type().name);
    }
    if (!change.trained_rows.empty()) replace_rows(name, change.trained_rows, tensor);
    for (const auto& [values, strength] : change.differences) {
      const Shape shape = tensor.base->shape();
      if (without_last_ones(values->shape()) != without_last_ones(shape))
        fail_to_fit(place_, name, "difference", values->shape(), shape);
      tensor.base = engine::weighted_sum_step({tensor.base, reshape_step(values, shape)},
                                              {1, static_cast<float>(strength)});
      tensor.is_replaced = true;
    }
    for (const MatchedUpdate& each : change.updates)
      tensor.terms[each.expert].push_back(term_for(name, each, tensor.base->shape()));
    for (const MatchedUpdate& each : change.bias_updates)
      tensor.terms[-1].push_back(term_for_bias(name, each, tensor.base->shape()));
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
           "{}: it resizes the vocabulary to {}, but leaves {} of {} as {}", place_, grouped(*size),
           in_quotes(name), model_.place(), to_string(shape));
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

  [[noreturn]] void fail_to_fit(std::string_view adapter, const std::string& name,
                                std::string_view what, const Shape& shape,
                                const Shape& wanted) const {
    fail(ErrorCode::ShapeMismatch,
         "{}: its {} for {} is {}, but {} needs {}; was it trained on another model?", adapter,
         what, in_quotes(name), to_string(shape), model_.place(), to_string(wanted));
  }

  void replace(const std::string& name, const StepPtr& values, Adapted& tensor) const {
    Shape wanted = shape_in_model(tensor.source);
    const Shape& shape = values->shape();
    if (std::ranges::count(resizable(), name) != 0 && !wanted.empty() && !shape.empty() &&
        shape[0] != 0) {
      wanted[0] = shape[0];
    }
    if (shape != wanted) fail_to_fit(place_, name, "tensor", shape, shape_in_model(tensor.source));
    if (holds_reals(*values) != holds_reals(*tensor.base)) {
      fail(ErrorCode::Unsupported, "{}: its tensor for {} is {}, but {} has it as {}", place_,
           in_quotes(name), values->type().name, model_.place(), tensor.base->type().name);
    }
    tensor.base = values;
    tensor.is_replaced = true;
  }

  /// Trained tokens may also lengthen the vocabulary, if no row is left without values.
  void replace_rows(const std::string& name, const std::vector<const TrainedRows*>& all,
                    Adapted& tensor) const {
    const Shape shape = tensor.base->shape();
    std::map<std::int64_t, std::pair<StepPtr, std::int64_t>> rows;
    for (const TrainedRows* trained : all) {
      if (shape.size() != 2 || trained->values->shape().back() != shape.back())
        fail_to_fit(place_, name, "matrix of trained tokens", trained->values->shape(), shape);
      for (std::size_t i = 0; i < trained->indices.size(); ++i)
        rows[trained->indices[i]] = {trained->values, i};
    }
    tensor.base = with_rows_from(tensor.base, rows);
    tensor.is_replaced = true;
    if (tensor.base &&
        (tensor.base->shape() == shape || std::ranges::count(resizable(), name) != 0))
      return;
    fail(
        ErrorCode::ShapeMismatch,
        "{}: it trains token {}, but {} of {} has {} rows; save it with save_embedding_layers=True",
        place_, rows.rbegin()->first, in_quotes(name), model_.place(), shape.front());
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
    if (update.layer == Update::Layer::Embedding || update.layer == Update::Layer::Transposed)
      return true;
    const bool flag = update.layer == Update::Layer::FanInFanOut;
    return flag && a[1] != b[0] ? shape == Shape{a[1], b[0]} : is_conv1d(name, flag);
  }

  Term term_for(const std::string& name, const MatchedUpdate& matched, Shape shape) const {
    const Update& update = matched.update;
    if (matched.expert >= 0) {
      if (shape.size() != 3 || matched.expert >= shape.front())
        fail_to_fit(matched.adapter, name, "last expert", {matched.expert}, shape);
      shape.erase(shape.begin());
    }
    if (shape.size() == 1) shape.insert(shape.begin(), 1);  // GGUF has a matrix of one row so.
    const bool turned = is_turned(name, update, shape);
    Shape product = update.a->shape();
    product.front() = update.b->shape().front();
    if (turned) std::swap(product[0], product[1]);
    const Shape matrix{product.front(), element_count(product) / product.front()};
    // Some tools flatten a kernel, and some adapt a convolution of 1 by 1 as a linear layer.
    const bool is_flat_kernel = product.size() == 2 && shape.size() > 3 &&
                                product.front() == shape.front() &&
                                element_count(product) == element_count(shape);
    if (without_last_ones(product) != without_last_ones(shape) && !is_flat_kernel)
      fail_to_fit(matched.adapter, name, "update", product, shape);

    Term term{.left = turned ? transpose_step(update.a, 0, 1) : update.b,
              .right = turned ? transpose_step(update.b, 0, 1)
                              : reshape_step(update.a, {update.rank(), matrix.back()}),
              .scale = update.scale,
              .lengths = update.magnitudes,
              .is_transposed = turned};
    if (!term.lengths) return term;
    const bool by_column = update.lengths != Update::Lengths::OfStoredRows &&
                           turned != (update.lengths == Update::Lengths::OfInputs);
    term.lines = by_column ? Lines::Columns : Lines::Rows;
    if (const Shape wanted{matrix[by_column ? 1 : 0]}; term.lengths->shape() != wanted)
      fail_to_fit(matched.adapter, name, "vector of magnitudes", term.lengths->shape(), wanted);
    return term;
  }

  Term term_for_bias(const std::string& name, const MatchedUpdate& matched,
                     const Shape& wanted) const {
    const Shape& shape = matched.update.bias->shape();
    if (shape.size() != 1 || shape != wanted)
      fail_to_fit(matched.adapter, name, "lora_B.bias", shape, wanted);
    static constexpr std::array<float, 1> kOne{1};
    return {engine::memory_step(Tensor::wrap(kOne, {1, 1})),
            reshape_step(matched.update.bias, {1, shape[0]}), matched.update.scale};
  }

  const Catalog& model_;
  const std::string& place_;
  const std::optional<models::Ties>& ties_;
  std::optional<bool> has_conv1d_;  // Unknown, if there is no `c_attn`.
};

}  // namespace

StepPtr Term::length_factors(const StepPtr& matrix) const {
  return length_factors_step(with_product(as_f32(matrix), *this), as_f32(lengths), lines);
}

StepPtr Adapted::merged() const {
  if (terms.empty()) return base;
  if (terms.contains(-1)) return with_terms(base, terms.at(-1));
  std::vector<StepPtr> experts;
  for (int expert = 0; expert < base->shape().front(); ++expert) {
    const StepPtr own = models::unstacked(base, expert);
    experts.push_back(terms.contains(expert) ? with_terms(own, terms.at(expert)) : as_f32(own));
  }
  return models::stacked(std::move(experts));
}

FittedAdapter fit_adapters(const Catalog& model, const Matches& matches) {
  const Fitter fitter(model, matches);
  FittedAdapter fit;
  for (const auto& [name, change] : matches.changes) {
    check_stop();
    fit.tensors[name] = fitter.fit(name, change);
  }
  fit.new_vocabulary_size = fitter.new_vocabulary_size(fit);
  return fit;
}

}  // namespace loadstone::lora
