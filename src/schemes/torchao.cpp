// torchao's FP8 and INT8: `(qdata - zero_point) * scale`. In safetensors the parts of `fc.weight`
// are `fc._weight_qdata` and so on, and the metadata has its class under its name. A pickle has
// them as the attributes of a tensor subclass.

#include <algorithm>
#include <array>

#include "core/messages.h"
#include "schemes/block_scales.h"
#include "schemes/plain_codes.h"

namespace loadstone::schemes {
namespace {

using formats::Settings;

constexpr std::string_view kTorchao = "torchao";
constexpr std::string_view kTensorNamesKey = "tensor_names";
/// Its other classes have the same names for packed codes, or for scales in a kernel's order.
constexpr std::array<std::string_view, 3> kPlainClasses{"Float8Tensor", "Int8Tensor",
                                                        "IntxUnpackedToInt8Tensor"};

void require_plain_class(std::string_view name) {
  if (std::ranges::count(kPlainClasses, name) != 0) return;
  fail(ErrorCode::Unsupported,
       "it is torchao's {}, which this version does not decode; leave it in its stored dtype",
       in_quotes(name));
}

/// A pickle does not say which tensor has which class, so all must be plain. Returns whether it has
/// any.
bool require_plain_pickled_classes(const formats::Description& description) {
  bool has_any = false;
  for (const std::string& path : description.unknown_classes) {
    if (!path.starts_with(kTorchao) || !path.ends_with("Tensor") || path.ends_with(".PerTensor"))
      continue;
    require_plain_class(path.substr(path.rfind('.') + 1));
    has_any = true;
  }
  return has_any;
}

Scaling torchao_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const formats::Description& description = weight.declarations().origin().description;
  const auto entry = description.metadata.find(decoded_name(weight.scheme(), weight.parts().name));
  std::vector<Shape> blocks;
  if (entry != description.metadata.end()) {
    const Settings said = Settings::parse(entry->second.text(), "its torchao metadata");
    require_plain_class(said["_type"].text().value_or(""));
    Shape& block = blocks.emplace_back();
    for (const Settings& length : said["_data"]["block_size"].items())
      block.push_back(length.integer(1, std::int64_t{1} << 40).value_or(1));
  } else if (!require_plain_pickled_classes(description) &&
             (!is_fp8(weight.type()) || weight.part(PartRole::Scales)->type().block_bytes == 1)) {
    fail(ErrorCode::Unsupported,
         "it is torchao's, and its file's metadata does not say which of its layouts it has");
  }
  weight.require_only({PartRole::Scales, PartRole::ZeroPoints});
  if (!is_fp8(weight.type()) && !is_int8(weight.type()))
    weight.refuse_part("scales", *weight.part(PartRole::Scales));
  Scaling layout = plain_layout(weight, blocks);
  if (!blocks.empty() && !blocks.front().empty() && blocks.front().size() == layout.block.size() &&
      block_counts(layout.shape, blocks.front()) != block_counts(layout.shape, layout.block)) {
    weight.refuse_part("scales, by the block_size in its metadata,",
                       *weight.part(PartRole::Scales));
  }
  return layout;
}

void unmark_torchao(Metadata& metadata, std::span<const std::string> decoded, bool are_all) {
  const auto names = metadata.find(kTensorNamesKey);
  if (names == metadata.end()) return;
  const auto is_class = [](const Metadata::value_type& entry) {
    const auto* text = std::get_if<std::string>(&entry.second.value());
    return text != nullptr && text->starts_with(R"({"_type")");
  };
  if (are_all) {
    if (std::erase_if(metadata, is_class) != 0) metadata.erase(names);
    return;
  }
  for (const std::string& name : decoded) {
    const auto entry = metadata.find(name);
    if (entry != metadata.end() && is_class(*entry)) entry->second = R"({"_type": "Tensor"})";
  }
}

}  // namespace

Scheme torchao_scheme() {
  using enum PartRole;
  return {.name = kTorchao,
          .namings = {{.weight = "_qdata",
                       .holds_codes = is_narrow,
                       .telltales = {{"_scale", Scales}, {"_scale_and_zero", Scales}},
                       .others = {{"_zero_point", ZeroPoints},
                                  {"_act_pre_scale", InputFactors},
                                  {"_act_quant_scale", Activations},
                                  {"_act_quant_zero_point", Activations},
                                  {"_per_tensor_scale"},
                                  {"_act_per_tensor_scale", Activations}},
                       .decoded = "",
                       .lead = "_"},
                      {.weight = ".qdata",
                       .holds_codes = is_narrow,
                       .telltales = {{".scale", Scales}, {".scale_and_zero", Scales}},
                       .others = {{".zero_point", ZeroPoints},
                                  {".act_pre_scale", InputFactors},
                                  {".act_quant_scale", Activations},
                                  {".act_quant_zero_point", Activations},
                                  {".per_tensor_scale"},
                                  {".act_per_tensor_scale", Activations}},
                       .decoded = ""}},
          .layout = torchao_layout,
          .decode = decode_plain,
          .modes = {kFp8Mode, kInt8Mode},
          .cut_unit = plain_cut_unit,
          .cut = cut_plain,
          .methods = {kTorchao},
          .unmark = unmark_torchao,
          .plain_modules_key = "modules_to_not_convert"};
}

}  // namespace loadstone::schemes
