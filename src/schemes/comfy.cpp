// ComfyUI's marks. Its scaled FP8 is decoded by fp8.cpp, and its GGUF files hold ggml's blocks.
//
// It takes its quantised path for a file that has a tensor `scaled_fp8`, a tensor `comfy_quant` of
// JSON beside a weight, or that JSON for all layers in the metadata.

#include "schemes/comfy.h"

#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone::schemes {
namespace {

using formats::Settings;

constexpr std::string_view kComfyLayersKey = "_quantization_metadata";
constexpr std::string_view kTrueShapePrefix = "comfy.gguf.orig_shape.";

/// A layer's format, or an object that has it.
std::optional<Settings> comfy_layer(const ScaledWeight& weight) {
  const StepPtr own = weight.part(PartRole::Descriptor);
  if (own && own->dtype() == DType::U8)
    return Settings::parse(weight.descriptor(), "its comfy_quant");
  const std::optional<Settings> all = weight.declarations().metadata(kComfyLayersKey);
  if (!all) return std::nullopt;
  return (*all)["layers"][module_of(weight.parts().name)];
}

void unmark_comfy(Metadata& metadata, std::span<const std::string> decoded, bool are_all) {
  for (const std::string& name : decoded) metadata.erase(std::string(kTrueShapePrefix) + name);
  const auto entry = metadata.find(kComfyLayersKey);
  if (entry == metadata.end()) return;
  if (are_all) {
    metadata.erase(entry);
    return;
  }
  const SideFile text{"its metadata " + in_quotes(entry->first), entry->second.text()};
  entry->second = formats::edited_json(text, [&](formats::Json& marks) {
    if (!formats::member(marks, "layers").is_object()) return;
    for (const std::string& name : decoded) marks["layers"].erase(std::string(module_of(name)));
  });
}

class WithTrueShape final : public StoredAsItIs {
 public:
  WithTrueShape(const StepPtr& stored, MetadataValue shape)
      : StoredAsItIs(stored), lengths(std::move(shape)) {}

  const MetadataValue lengths;
};

}  // namespace

void refuse_other_comfy_formats(const ScaledWeight& weight) {
  const std::optional<Settings> layer = comfy_layer(weight);
  if (!layer) return;
  const Settings format = layer->is_object() ? (*layer)["format"] : *layer;
  // The exponents of its MXFP8 are in the order of a GPU kernel.
  const bool has_exponents = weight.part(PartRole::Scales)->type().block_bytes == 1;
  if (has_exponents || !format.text().value_or("float8_").starts_with("float8_"))
    format.refuse("and of ComfyUI's formats only scaled FP8 is decoded", ErrorCode::Unsupported);
}

Checkpoint with_true_shapes_noted(const Checkpoint& checkpoint) {
  const Catalog& catalog = Catalog::of(checkpoint);
  const Metadata& metadata = checkpoint.metadata();
  std::optional<engine::Entries> entries;
  for (auto entry = metadata.lower_bound(kTrueShapePrefix);
       entry != metadata.end() && entry->first.starts_with(kTrueShapePrefix); ++entry) {
    const auto index = catalog.find(std::string_view(entry->first).substr(kTrueShapePrefix.size()));
    if (!index || !catalog.info(*index).location || !catalog.info(*index).quantization.empty())
      continue;
    if (!entries) entries = catalog.entries();
    entries->steps[*index] = std::make_shared<WithTrueShape>(catalog.step(*index), entry->second);
  }
  return entries ? catalog.view(std::move(*entries)) : checkpoint;
}

bool has_true_shape(const StepPtr& step) {
  return dynamic_cast<const WithTrueShape*>(step.get()) != nullptr;
}

std::optional<Shape> true_shape_of(const StepPtr& step) {
  const auto* noted = dynamic_cast<const WithTrueShape*>(step.get());
  if (noted == nullptr) return std::nullopt;
  // A list is JSON as text, which is also how a format with only text holds it.
  const Settings lengths = Settings::parse(R"({"orig_shape": )" + noted->lengths.text() + "}",
                                           "its ComfyUI metadata")["orig_shape"];
  Shape shape;
  const std::int64_t values = element_count(step->shape());
  std::int64_t left = values;
  for (const Settings& each : lengths.items()) {
    shape.push_back(each.integer(1, std::max<std::int64_t>(values, 1)).value_or(1));
    left = left % shape.back() == 0 ? left / shape.back() : 0;
  }
  if (left != 1) lengths.refuse("and the tensor is " + to_string(step->shape()));
  return shape;
}

Scheme comfy_scheme() {
  return {.name = "ComfyUI",
          .markers = {"scaled_fp8", "*.scaled_fp8", "*.comfy_quant"},
          .unmark = unmark_comfy};
}

}  // namespace loadstone::schemes
