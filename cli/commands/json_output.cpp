#include "commands/json_output.h"

#include <variant>

namespace loadstone::cli {

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json json_of(const MetadataValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, MetadataValue::List>) {
          Json list = Json::array();
          for (const MetadataValue& item : held) list.push_back(json_of(item));
          return list;
        } else {
          return Json(held);
        }
      },
      value.value());
}

}  // namespace loadstone::cli
