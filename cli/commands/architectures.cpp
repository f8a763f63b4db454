#include "loadstone/architectures.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "commands/commands.h"
#include "commands/json_output.h"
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
    const Json row = {{"name", each.name},
                      {"title", each.title},
                      {"kind", each.kind},
                      {"model_types", each.model_types},
                      {"gguf", each.gguf},
                      {"has_mmproj", each.has_mmproj},
                      {"loads_as_decoder", each.loads_as_decoder},
                      {"tensor_parallel", each.tensor_parallel}};
    write(fmt::format("{}\n    {}", std::exchange(comma, ","), dump(row)));
  }
  write("\n  ]\n}\n");
}

std::string further_abilities(const Architecture& architecture) {
  std::vector<std::string_view> words;
  if (architecture.tensor_parallel) words.emplace_back("parallel");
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
  const bool is_whole = !table.drop_to_fit({"title", "GGUF", "model types", "kind"});
  table.write();

  std::string legend =
      "Every family converts to and from GGUF, binds by role, takes a LoRA adapter and can be "
      "quantised. \"parallel\" has rules for tensor parallelism, \"decoder\" loads with "
      "load_decoder, and \"mmproj\" has a vision tower for convert --mmproj. A name is what "
      "convert --architecture takes.";
  if (!is_whole) legend += " A wider terminal, or --json, shows more columns.";
  write_line("\n{}", wrapped(legend, std::min(output_width(), kWidestParagraph)));
}

}  // namespace

int run(const Architectures& command) {
  (command.json ? write_architectures_as_json
                : write_architectures_as_table)(models::architectures());
  return kSuccess;
}

}  // namespace loadstone::cli
