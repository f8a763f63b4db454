#include <variant>

#include "commands/inspect.h"
#include "commands/json_output.h"
#include "loadstone/display.h"
#include "terminal/console.h"

namespace loadstone::cli {
namespace {

Json json_of_statistics(const Statistics& statistics) {
  const auto figure = [&](Statistics::Number number) {
    return statistics.finite > 0 ? std::visit([](auto n) { return Json(n); }, number) : Json();
  };
  return {{"min", figure(statistics.min)},   {"max", figure(statistics.max)},
          {"mean", figure(statistics.mean)}, {"std", figure(statistics.stddev)},
          {"nan", statistics.nan},           {"inf", statistics.inf}};
}

/// Writes a member of the document: an object with what `describe` says of each key's value.
void write_by_key(std::string_view member, const Metadata& metadata,
                  Json (*describe)(const MetadataValue&)) {
  write(fmt::format("  \"{}\": {{", member));
  const char* comma = "";
  for (const auto& [key, value] : metadata) {
    write(
        fmt::format("{}\n    {}: {}", std::exchange(comma, ","), dump(key), dump(describe(value))));
  }
  write(metadata.empty() ? "},\n" : "\n  },\n");
}

}  // namespace

// One line for each key and tensor: it suits grep and diff, and no whole document is held.
void write_json(const Inspect& command, const Checkpoint& checkpoint,
                const std::optional<std::string>& architecture, const Findings& findings) {
  write(fmt::format("{{\n  \"format\": {},\n", dump(checkpoint.format())));
  if (architecture) write(fmt::format("  \"architecture\": {},\n", dump(*architecture)));
  if (const auto type = detail::file_type_name(checkpoint.metadata()))
    write(fmt::format("  \"file_type\": {},\n", dump(*type)));
  if (const auto components = checkpoint.components(); !components.empty()) {
    write(fmt::format("  \"components\": {},\n", dump(components)));
  }
  if (const auto classes = checkpoint.unknown_classes(); !classes.empty()) {
    write(fmt::format("  \"unknown_classes\": {},\n", dump(classes)));
  }
  write_by_key("metadata", checkpoint.metadata(),
               [](const MetadataValue& value) { return json_of(value); });
  if (has_typed_metadata(checkpoint)) {
    write_by_key("metadata_types", checkpoint.metadata(),
                 [](const MetadataValue& value) { return Json(value.type_name()); });
  }

  write("  \"tensors\": [");
  for (std::size_t i = 0; i < checkpoint.size(); ++i) {
    const TensorInfo& info = checkpoint.infos()[i];
    Json tensor;
    tensor["name"] = info.name;
    tensor["dtype"] = info.dtype_name();
    tensor["shape"] = info.shape;
    tensor["bytes"] = info.bytes;
    for (const StoredPart& part :
         info.location ? std::vector<StoredPart>() : checkpoint.stored_parts(info.name)) {
      tensor["parts"].push_back(
          {{"file", part.source}, {"offsets", part.offsets}, {"shape", part.shape}});
    }
    if (command.hash) tensor["sha256"] = findings.sha256[i] ? Json(*findings.sha256[i]) : Json();
    if (command.stats) {
      tensor["stats"] =
          findings.statistics[i] ? json_of_statistics(*findings.statistics[i]) : Json();
    }
    write(fmt::format("{}\n    {}", i == 0 ? "" : ",", dump(tensor)));
  }
  write(checkpoint.size() == 0 ? "]\n}\n" : "\n  ]\n}\n");
}

}  // namespace loadstone::cli
