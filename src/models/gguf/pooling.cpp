#include "models/gguf/pooling.h"

#include <fmt/format.h>

#include <algorithm>

namespace loadstone::models::gguf {
namespace {

constexpr std::string_view kPoolingType = "pooling_type";
constexpr std::string_view kNormalizes = "normalize_embeddings";

std::string dense_key(std::string_view module, std::string_view side) {
  return fmt::format("{}_feat_{}", module, side);
}

}  // namespace

Pooling read_pooling(const ModelKeys& file) {
  const std::int64_t type = file.size(kPoolingType, 0, 0);
  if (type > static_cast<int>(Pooling::Type::Rank)) file.refuse(kPoolingType, "not from 0 to 4");
  Pooling pooling{static_cast<Pooling::Type>(type), file.flag(kNormalizes).value_or(true)};
  if (const MetadataValue* labels = file.find(kLabels)) {
    const auto* list = std::get_if<MetadataValue::List>(&labels->value());
    if (list == nullptr) file.refuse(kLabels, "not a list");
    for (const MetadataValue& label : *list) pooling.labels.push_back(label.text());
  }
  for (const std::string_view module : kDenseModules) {  // Their tensors have these sizes.
    file.pass_over(dense_key(module, "in"));
    file.pass_over(dense_key(module, "out"));
  }
  return pooling;
}

void write_pooling(const Pooling& pooling, const std::vector<Shape>& dense_shapes,
                   std::string_view architecture, Metadata& metadata) {
  const auto set = [&](std::string_view key, MetadataValue value) {
    metadata[whole_key(architecture, key)] = std::move(value);
  };
  if (pooling.type == Pooling::Type::None) return;
  set(kPoolingType, static_cast<std::uint32_t>(pooling.type));
  if (pooling.type == Pooling::Type::Rank) {
    return set(kLabels, MetadataValue::List(pooling.labels.begin(), pooling.labels.end()));
  }
  set(kNormalizes, pooling.normalizes);
  for (std::size_t i = 0; i < dense_shapes.size(); ++i) {
    set(dense_key(kDenseModules.at(i), "in"), static_cast<std::uint32_t>(dense_shapes[i].back()));
    set(dense_key(kDenseModules.at(i), "out"), static_cast<std::uint32_t>(dense_shapes[i].front()));
  }
}

bool ranks_by_tokens(const Family& family, const Pooling& pooling) {
  return !family.llama_cpp.ranking_prompt.empty() &&
         std::ranges::equal(pooling.labels, kRankingTokens);
}

}  // namespace loadstone::models::gguf
