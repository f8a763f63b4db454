#include <fmt/format.h>

#include <utility>

#include "commands/diff.h"
#include "commands/json_output.h"
#include "terminal/console.h"

namespace loadstone::cli {
namespace {

Json figure_or_null(std::optional<double> figure) { return figure ? Json(*figure) : Json(); }
Json layer_or_null(int layer) { return layer < 0 ? Json() : Json(layer); }
Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of_side(const std::shared_ptr<const TensorInfo>& info) {
  if (!info) return nullptr;
  Json side{{"dtype", info->dtype_name()}, {"shape", info->shape}};
  if (!info->quantization.empty()) side["quantization"] = info->quantization;
  return side;
}

Json json_of_row(const TensorDiff& row) {
  const auto if_compared = [&](double figure) {
    return row.relative_error ? Json(figure) : Json();
  };
  return {{"name", row.name},
          {"outcome", to_string(row.outcome)},
          {"relative_error", figure_or_null(row.relative_error)},
          {"cosine", figure_or_null(row.cosine)},
          {"role", row.role},
          {"layer", layer_or_null(row.layer)},
          {"a", json_of_side(row.a)},
          {"b", json_of_side(row.b)},
          {"compared", row.compared},
          {"different", row.different},
          {"first_index", row.different > 0 ? Json(row.first_index) : Json()},
          {"max_absolute", if_compared(row.max_absolute)},
          {"max_relative", if_compared(row.max_relative)},
          {"reason", text_or_null(row.reason)}};
}

Json json_of_sum(const DiffSum& sum) {
  return {{"layer_list", text_or_null(sum.layer_list)},
          {"layer", layer_or_null(sum.layer)},
          {"role", text_or_null(sum.role)},
          {"tensor_count", sum.tensor_count},
          {"relative_error", sum.relative_error},
          {"cosine", figure_or_null(sum.cosine)}};
}

Json json_of_key(const MetadataDiff& row) {
  return {{"key", row.key},
          {"a", row.a ? json_of(*row.a) : Json()},
          {"b", row.b ? json_of(*row.b) : Json()}};
}

/// Writes a further member of the document, with a line for each item.
template <class Item>
void write_items(std::string_view member, const std::vector<Item>& items,
                 Json (*describe)(const Item&)) {
  write(fmt::format(",\n  \"{}\": [", member));
  const char* comma = "";
  for (const Item& item : items)
    write(fmt::format("{}\n    {}", std::exchange(comma, ","), dump(describe(item))));
  write(items.empty() ? "]" : "\n  ]");
}

}  // namespace

void write_diff_json(const DiffResult& result) {
  write(fmt::format("{{\n  \"equal\": {},\n  \"note\": {},\n  \"total\": {}", result.equal,
                    dump(text_or_null(result.note)), dump(json_of_sum(result.total))));
  write(fmt::format(",\n  \"changed\": {}", dump(json_of_sum(result.changed))));
  write_items("tensors", result.tensors, json_of_row);
  write_items("layers", result.layers, json_of_sum);
  write_items("roles", result.roles, json_of_sum);
  write_items("layer_roles", result.layer_roles, json_of_sum);
  write_items("metadata", result.metadata, json_of_key);
  write("\n}\n");
}

}  // namespace loadstone::cli
