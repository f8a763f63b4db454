#include "ops/lora/unmerged.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "ops/lora/layouts.h"

namespace loadstone::lora {
namespace {

bool is_of_own_adapter(const TensorInfo& info) {
  static const RE2 part(R"(\.(lora_\w+|modules_to_save|trainable_tokens_\w+)\.)");
  return RE2::PartialMatch(info.name, part);
}

/// The config that the tensors imply, with a scale of 1.
formats::Settings implied_config(const Checkpoint& adapter) {
  const Checkpoint factors = adapter.filter({"*.lora_A.*", "*.lora_embedding_A*"});
  const Shape shape = factors.size() == 0 ? Shape() : factors.infos().front().shape;
  const auto has_that_rank = [&](const TensorInfo& info) {
    return !info.shape.empty() && info.shape.front() == shape.front();
  };
  if (!shape.empty() && !std::ranges::all_of(factors.infos(), has_that_rank)) {
    fail(ErrorCode::FileNotFound,
         "{}: its adapter has several ranks or stacks of experts, so one scale does not describe "
         "it; put its {} beside it",
         adapter.name(), kAdapterConfig);
  }
  return formats::Settings::parse(
      fmt::format(R"({{"r": {0}, "lora_alpha": {0}, "use_dora": {1}, "lora_bias": {2}}})",
                  shape.empty() ? 1 : shape.front(),
                  adapter.filter("*.lora_magnitude_vector*").size() != 0,
                  adapter.filter("*.lora_B.*bias").size() != 0),
      fmt::format("{}: the config that its tensors imply", adapter.name()));
}

}  // namespace

bool holds_unmerged_adapter(const Checkpoint& model) {
  const auto is_wrapped = [](const TensorInfo& info) {
    return info.name.find(".base_layer.") != std::string::npos;
  };
  const auto infos = model.infos();
  if (std::ranges::none_of(infos, is_wrapped) || std::ranges::none_of(infos, is_of_own_adapter))
    return false;
  // A state dict keeps the adapter's name in its keys, and an adapter's own file does not.
  const bool has_config = model.side_file("config.json").has_value();
  return !Catalog::of(model).origin().description.set_name.starts_with("adapter") &&
         (has_config || model.filter("*.lora_*.default*").size() != 0);
}

Checkpoint without_own_adapter(const Checkpoint& model) {
  static const RE2 wrapper(R"(\.(base_layer|original_module|token_adapter)\b)");
  return model.filter(!Selector(is_of_own_adapter)).rename([](const std::string& stored) {
    std::string name = without_peft_wrappers(stored);
    RE2::GlobalReplace(&name, wrapper, "");
    return name;
  });
}

std::optional<Adapter> own_adapter_of(const Checkpoint& model, bool needs_config) {
  const std::optional<SideFile> file = model.side_file(kAdapterConfig);
  if (!file && needs_config) return std::nullopt;
  const Checkpoint tensors = model.filter(is_of_own_adapter);
  const auto contents = std::make_shared<AdapterContents>();
  contents->layout = "peft";
  contents->place = model.name();
  read_peft(file ? formats::Settings::parse(without_byte_order_mark(file->content), file->name)
                 : implied_config(tensors),
            Catalog::of(tensors), *contents);
  return AdapterContents::adapter(contents);
}

}  // namespace loadstone::lora
