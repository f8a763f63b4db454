#pragma once

#include <simdjson.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "loadstone/io.h"
#include "loadstone/options.h"

namespace loadstone::formats {

/// A JSON object out of a source, parsed and checked in full. Repeated keys are kept.
class JsonObject {
 public:
  /// `what` names the text in messages: `the header`.
  JsonObject(const Source& source, const simdjson::padded_string& text, std::string_view what,
             const Limits& limits);
  JsonObject(const JsonObject&) = delete;
  JsonObject& operator=(const JsonObject&) = delete;

  simdjson::dom::object fields() const { return fields_; }

 private:
  simdjson::dom::document document_;
  simdjson::dom::object fields_;
};

/// A string as it is; anything else as JSON.
std::string text_of(simdjson::dom::element value);

}  // namespace loadstone::formats
