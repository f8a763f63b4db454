#include "schemes/ggml/model_metadata.h"

#include <algorithm>
#include <map>

#include "engine/main_dtype.h"
#include "loadstone/display.h"
#include "schemes/ggml/ggml.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {
namespace {

using engine::main_dtype;

constexpr std::string_view kImportanceKeyPrefix = "quantize.imatrix.";
/// A longer name of a file is left out, so that the header's size has a bound.
constexpr std::size_t kLongestNamedFile = 512;

bool is_importance_key(std::string_view key) { return key.starts_with(kImportanceKeyPrefix); }

void name_mix(Metadata& metadata, std::uint32_t file_type) {
  metadata[kGgufFileType] = file_type;
  metadata["general.quantization_version"] = std::uint32_t{2};
}

void name_importance(Metadata& metadata, const ImportanceFile& file) {
  const auto key = [](const char* name) { return std::string(kImportanceKeyPrefix) + name; };
  const auto set_text = [&](const char* name, const std::string& text) {
    if (!text.empty() && text.size() <= kLongestNamedFile) metadata[key(name)] = text;
  };
  set_text("file", file.base_name);
  // Models are published, and the folders of their maker's machine should not be.
  const Path dataset = file.dataset;
  set_text("dataset", dataset.has_root() ? dataset.filename() : file.dataset);
  metadata[key("entries_count")] = static_cast<std::uint32_t>(file.entries.size());
  if (file.chunks != 0) metadata[key("chunks_count")] = file.chunks;
}

/// As in a mix's own name, the layers decide, and rows that fell back count as they were meant.
const Mix& mix_that_names(std::span<const PlannedTensor> plan, const Mix* mix) {
  if (mix != nullptr && std::ranges::none_of(plan, &PlannedTensor::is_fixed)) return *mix;
  const auto is_in_layer = [](const PlannedTensor& row) { return row.traits.layer >= 0; };
  const bool has_layers = std::ranges::any_of(plan, is_in_layer);
  std::map<DType, std::int64_t> weights;
  for (const PlannedTensor& row : plan) {
    if (mix_mainly_of(row.wanted) != nullptr && is_in_layer(row) == has_layers) {
      weights[row.wanted] += element_count(row.values->shape());
    }
  }
  const auto most =
      std::ranges::max_element(weights, {}, [](const auto& each) { return each.second; });
  const DType main = most == weights.end() ? DType::F16 : most->first;
  return mix != nullptr && mix->main == main ? *mix : *mix_mainly_of(main);
}

}  // namespace

void describe_plan(Metadata& metadata, std::span<const PlannedTensor> plan, const Mix* mix,
                   const ImportanceFile* importance) {
  if (!metadata.contains(kGgufArchitecture)) return;
  name_mix(metadata, mix_that_names(plan, mix).file_type);
  // Weights that are copied were made with the importance matrix that the source names.
  if (std::ranges::all_of(plan, [](const auto& row) { return row.dtype == row.stored; })) return;
  std::erase_if(metadata, [](const auto& entry) { return is_importance_key(entry.first); });
  if (importance != nullptr) name_importance(metadata, *importance);
}

Metadata longest_plan_description(bool has_importance) {
  Metadata metadata;
  name_mix(metadata, 0);
  const std::string longest(kLongestNamedFile, 'x');
  if (has_importance) {
    name_importance(metadata,
                    {.place = longest, .base_name = longest, .dataset = longest, .chunks = 1});
  }
  return metadata;
}

void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors) {
  const std::optional<DType> dtype = main_dtype(tensors);
  if (!dtype || dtype_info(*dtype).kind != DTypeKind::Float) return;
  if (const Mix* plain = mix_mainly_of(*dtype)) metadata[kGgufFileType] = plain->file_type;
}

void drop_outdated_importance_keys(Metadata& metadata, const Metadata& of_source,
                                   std::span<const TensorInfo> tensors) {
  if (std::ranges::any_of(tensors, is_quantized)) return;
  std::erase_if(metadata, [&](const auto& entry) {
    const auto& [key, value] = entry;
    return is_importance_key(key) && of_source.contains(key) && of_source.at(key) == value;
  });
}

}  // namespace loadstone::schemes

std::optional<std::string_view> loadstone::detail::file_type_name(const Metadata& metadata) {
  const auto entry = metadata.find(schemes::kGgufFileType);
  if (entry == metadata.end()) return std::nullopt;
  const auto* number = std::get_if<std::uint32_t>(&entry->second.value());
  return number != nullptr ? schemes::name_of_file_type(*number) : std::nullopt;
}
