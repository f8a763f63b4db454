#include "ops/lora/gguf_adapter.h"

#include <algorithm>
#include <array>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "models/blocks/decoder.h"
#include "models/gguf/model_keys.h"
#include "models/guesses.h"
#include "models/mlx_lm/names.h"
#include "models/pieces.h"
#include "ops/lora/factors.h"
#include "ops/lora/layouts.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::lora {
namespace {

void require_gguf_lora(const Metadata& metadata, const std::string& place) {
  const auto says = [&](const char* key, std::string_view text) {
    return metadata.contains(key) && metadata.at(key).text() == text;
  };
  if (!says("general.type", "adapter") || !says(kGgufAdapterType, "lora") ||
      !metadata.contains(schemes::kGgufArchitecture)) {
    fail(ErrorCode::Unsupported,
         "{}: it is no LoRA for llama.cpp, whose general.type is \"adapter\" and {} is \"lora\"",
         place, kGgufAdapterType);
  }
  if (metadata.contains("adapter.alora.invocation_tokens")) {
    fail(ErrorCode::Unsupported, "{}: it is an aLoRA, which applies only after certain tokens",
         place);
  }
}

/// Takes a GGUF adapter's updates to the standard layout.
class GgufUpdateReader {
 public:
  GgufUpdateReader(const models::Hyperparameters& sizes, const AdapterContents& adapter)
      : sizes_(sizes), adapter_(adapter) {}

  std::map<std::string, Update> read() && {
    for (const auto& [module, update] : adapter_.updates) {
      const models::TensorRows& rows = sizes_.family().tensors;
      std::optional<models::Slot> slot = slot_of_tensor(rows, module + ".weight", true);
      for (auto row = rows.begin(); !slot && row != rows.end(); ++row) {
        const auto layer =
            row->split ? models::layer_named(row->split->second_gguf, module) : std::nullopt;
        if (layer) slot = {&*row, *layer};
      }
      if (!slot || !has_gguf_factors(*slot->row)) {
        updates_[module] = update;  // The matcher names it.
      } else if (slot->row->split && !models::layer_named(slot->row->split->unsplit_gguf, module)) {
        read_split(*slot);
      } else if (update.b->shape().size() == 3 && slot->row->is_per_expert()) {
        for (slot->expert = 0; slot->expert < update.b->shape().front(); ++slot->expert)
          read_one(*slot, module, expert_of(update, slot->expert));
      } else {
        read_one(*slot, module, update);
      }
    }
    return std::move(updates_);
  }

 private:
  void require_shape(const std::string& module, const Update& update, const Shape& wanted) const {
    Shape product = update.b->shape();
    product.back() = update.a->shape().back();
    if (product == wanted && update.a->shape().size() == 2) return;
    fail(ErrorCode::ShapeMismatch,
         "{}: its update for {} is {}, but {} makes it {}; was it trained on another model?",
         adapter_.place, in_quotes(module), to_string(product), sizes_.text_config().file(),
         to_string(wanted));
  }

  void read_one(const models::Slot& slot, const std::string& module, Update update) {
    if (!slot.row->transforms.empty()) require_shape(module, update, sizes_.shape_of(slot));
    const models::Transforms& transforms = slot.row->transforms;
    update.b = untransformed(update.b, update.b->shape(), of_bias(transforms), sizes_);
    update.a = untransformed(update.a, update.a->shape(), of_inputs(transforms), sizes_);
    updates_[models::ModuleNames::usual("").module(slot)] = std::move(update);
  }

  void read_split(const models::Slot& slot) {
    const models::ModuleNames in_gguf = models::ModuleNames::in_gguf();
    const Shape shape = sizes_.shape_of(slot);
    const std::int64_t first_rows = sizes_.evaluate(slot.row->split->first_rows);
    const std::array modules{in_gguf.module(slot),
                             in_gguf.in_body(slot.row->split->second_gguf, slot.layer)};
    const Update& either =
        adapter_.updates.at(modules[adapter_.updates.contains(modules[0]) ? 0 : 1]);
    std::vector<Update> parts;
    for (const std::string& module : modules) {
      const std::int64_t rows = parts.empty() ? first_rows : shape.front() - first_rows;
      const auto found = adapter_.updates.find(module);
      parts.push_back(found != adapter_.updates.end()
                          ? found->second
                          : Update{either.a,
                                   engine::zeros_step(either.b->dtype(), {rows, either.rank()}),
                                   either.scale});
      require_shape(module, parts.back(), {rows, shape.back()});
    }
    read_one(slot, modules[0], fused_outputs(std::move(parts), false));
  }

  const models::Hyperparameters& sizes_;
  const AdapterContents& adapter_;
  std::map<std::string, Update> updates_;
};

}  // namespace

bool has_gguf_factors(const models::TensorRow& row) {
  const bool is_other_table =
      row.role != models::kEmbeddingRole && models::is_embedding_module(row.hub);
  return !row.gguf.empty() && !row.is_parameter && !is_other_table && !is_convolution(row) &&
         (!row.split || (row.split->first.empty() && row.split->second.empty()));
}

void read_gguf_adapter(const Catalog& tensors, AdapterContents& contents) {
  const Metadata& metadata = tensors.origin().description.metadata;
  require_gguf_lora(metadata, contents.place);
  contents.gguf_architecture = metadata.at(schemes::kGgufArchitecture).text();
  std::vector<std::string> norms;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors.require_known(i);
    const std::string& name = tensors.info(i).name;
    if (name.ends_with(kGgufFactorA) || name.ends_with(kGgufFactorB)) {
      Update& update = contents.updates[name.substr(0, name.size() - kGgufFactorA.size())];
      take_part(name.ends_with(kGgufFactorA) ? update.a : update.b, tensors, i);
    } else if (name.ends_with("_norm.weight")) {
      norms.push_back(name);
    } else {
      fail(ErrorCode::TensorUnused, "{}: it is no factor of a LoRA", tensors.describe(i));
    }
  }
  if (!norms.empty()) {
    contents.warnings.push_back(
        {WarningCode::Ignored, fmt::format("{}: as in llama.cpp, its norms have no effect: {}",
                                           contents.place, listed(norms, 3))});
  }
  const auto given = metadata.find(kGgufAdapterAlpha);
  const float* alpha =
      given == metadata.end() ? nullptr : std::get_if<float>(&given->second.value());
  if (given != metadata.end() && alpha == nullptr)
    fail(ErrorCode::Malformed, "{}: {} is not of the type F32", contents.place, kGgufAdapterAlpha);
  for (auto& [module, update] : contents.updates) {
    require_factors(contents, module, update);
    // ggml drops the first axis of a B that has one row.
    if (const Shape b = update.b->shape(); b.size() == 1)
      update.b = reshape_step(update.b, {1, b[0]});
    if (const Shape a = update.a->shape(); a.size() == 1)
      update.a = reshape_step(update.a, {1, a[0]});
    if (module + ".weight" == models::gguf::kEmbeddingTensor && update.a->shape().size() == 2) {
      update.a = models::transposed(update.a);
      update.layer = Update::Layer::Embedding;
    }
    const std::int64_t rank = update.b->shape().empty() ? 1 : update.b->shape().back();
    update.scale = alpha == nullptr || *alpha == 0 ? 1 : peft_scale(*alpha, rank, false);
    check_update(contents, module, update, rank, false);
  }
}

std::map<std::string, Update> gguf_updates_for(const models::Model& model,
                                               const AdapterContents& adapter) {
  const models::Family* family = model.family();
  const std::string own = model.is_gguf() || family == nullptr
                              ? model.architecture().value_or("")
                              : std::string(family->llama_cpp.name);
  if (own != adapter.gguf_architecture || (!model.is_gguf() && family == nullptr)) {
    fail(ErrorCode::Unsupported, "{}: it is for llama.cpp's {}, and {} is {}", adapter.place,
         in_quotes(adapter.gguf_architecture), model.catalog().place(),
         model.is_gguf() || family != nullptr ? "its " + in_quotes(own) : "of no known family");
  }
  return model.is_gguf() ? adapter.updates
                         : GgufUpdateReader(model.hyperparameters(), adapter).read();
}

}  // namespace loadstone::lora
