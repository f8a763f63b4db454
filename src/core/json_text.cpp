#include "core/json_text.h"

#include <nlohmann/json.hpp>

#include "core/messages.h"

namespace loadstone {

std::string json_string(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail(ErrorCode::Unsupported, "{} is not valid UTF-8, which JSON requires", in_quotes(text));
  }
}

std::string json_number(double number) { return nlohmann::json(number).dump(); }

}  // namespace loadstone
