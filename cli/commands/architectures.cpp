#include "loadstone/architectures.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "commands/commands.h"
#include "terminal/console.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

using models::Architecture;

constexpr std::size_t kWidestParagraph = 100;

void write_architectures_as_json(const std::vector<Architecture>& all) {
  write("{\n  \"architectures\": [");
  const char* comma = "";
  for (const Architecture& each : all) {
    const nlohmann::ordered_json row = {{"name", each.name},
                                        {"title", each.title},
                                        {"kind", each.kind},
                                        {"model_types", each.model_types},
                                        {"gguf", each.gguf},
                                        {"has_mmproj", each.has_mmproj},
                                        {"loads_as_decoder", each.loads_as_decoder},
                                        {"shards", each.shards}};
    write(fmt::format("{}\n    {}", std::exchange(comma, ","), row.dump(-1, ' ', true)));
  }
  write("\n  ]\n}\n");
}

std::string further_abilities(const Architecture& architecture) {
  std::vector<std::string_view> words;
  if (architecture.shards) words.emplace_back("shards");
  if (architecture.loads_as_decoder) words.emplace_back("decoder");
  if (architecture.has_mmproj) words.emplace_back("mmproj");
  return fmt::to_string(fmt::join(words, " "));
}

void write_architectures_as_table(const std::vector<Architecture>& all) {
  Table table({{"name"}, {"title"}, {"kind"}, {"GGUF"}, {"also"}, {"model types"}});
  for (const Architecture& each : all) {
    table.add({each.name, each.title, each.kind, each.gguf, further_abilities(each),
               fmt::to_string(fmt::join(each.model_types, " "))});
  }
  const std::size_t width = output_width();
  const bool is_whole = table.width() <= width;
  for (const char* heading : {"title", "GGUF", "model types", "kind"}) {
    if (table.width() > width) table.remove_column(heading);
  }
  table.write();

  std::string legend =
      "Every family converts to and from GGUF, binds by role, takes a LoRA adapter and can be "
      "quantised. \"shards\" has rules for tensor parallelism, \"decoder\" loads with "
      "load_decoder, and \"mmproj\" has a vision tower for convert --mmproj. A name is what "
      "convert --architecture takes.";
  if (!is_whole) legend += " A wider terminal, or --json, shows more columns.";
  write_line("\n{}", wrapped(legend, std::min(width, kWidestParagraph)));
}

}  // namespace

int run(const Architectures& command) {
  (command.json ? write_architectures_as_json
                : write_architectures_as_table)(models::architectures());
  return kSuccess;
}

}  // namespace loadstone::cli
