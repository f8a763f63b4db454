#include "formats/config_edits.h"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "core/json_text.h"
#include "core/messages.h"
#include "formats/settings.h"

namespace loadstone::formats {

std::string patched_config(const SideFile& config, std::string_view patch) {
  Settings::parse(config.content, config.name);  // For its checks.
  const std::string strict = with_non_finite_numbers_quoted(config.content);
  auto members = nlohmann::ordered_json::parse(strict);
  members.merge_patch(nlohmann::ordered_json::parse(patch));
  std::string text = members.dump(2) + '\n';
  static const RE2 quoted_number(R"re( "(-?Infinity|NaN)"(,?\n))re", RE2::Latin1);
  if (strict != config.content) RE2::GlobalReplace(&text, quoted_number, R"( \1\2)");
  return text;
}

std::string config_with_dtype(std::string config, DType dtype) {
  static const RE2 entry(R"re(("(?:torch_)?dtype"\s*:\s*")(?:torch\.)?b?float\d+")re", RE2::Latin1);
  RE2::GlobalReplace(&config, entry, fmt::format("\\1{}\"", dtype_info(dtype).long_name));
  return config;
}

}  // namespace loadstone::formats
