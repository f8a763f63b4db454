#include "remote/aws/keys.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "formats/settings.h"

namespace loadstone::remote::aws {
namespace {

/// RFC 3339. A time with no offset is taken as UTC.
Time expiration_in(const std::string& text) {
  using namespace std::chrono;
  static const RE2 form(R"((?i)(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(?:\.\d+)?)"
                        R"((?:Z|UTC|([+-])(\d\d):?(\d\d))?)");
  int y = 0;
  unsigned m = 0;
  unsigned d = 0;
  int hour = 0;
  int minute = 0;
  int second = 0;
  std::string sign;
  std::string offset_hours;
  std::string offset_minutes;
  if (!RE2::FullMatch(text, form, &y, &m, &d, &hour, &minute, &second, &sign, &offset_hours,
                      &offset_minutes) ||
      !(year(y) / month(m) / day(d)).ok()) {
    fail(ErrorCode::Malformed, "its Expiration is no time such as 2030-01-31T12:00:00Z");
  }
  const Time local =
      sys_days(year(y) / month(m) / day(d)) + hours(hour) + minutes(minute) + seconds(second);
  if (sign.empty()) return local;
  return local - hours(std::stoi(sign + offset_hours)) - minutes(std::stoi(sign + offset_minutes));
}

// The parser's own message is dropped, since it can quote the text.
formats::Settings object_in(std::string_view json) {
  try {
    return formats::Settings::parse(json, "the answer");
  } catch (const Error&) {
    fail(ErrorCode::Malformed, "its answer is no JSON object");
  }
}

std::string text_at(const formats::Settings& object, const char* name) {
  return object[name].is_text() ? *object[name].text() : "";
}

}  // namespace

Time time_now() { return std::chrono::floor<Time::duration>(std::chrono::system_clock::now()); }

Keys keys_from_fields(const std::function<std::string(const char* name)>& field) {
  Keys keys{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")};
  if (keys.access_key_id.empty() || keys.secret_access_key.empty()) {
    fail(ErrorCode::Malformed, "its answer lacks AccessKeyId or SecretAccessKey");
  }
  if (const std::string time = field("Expiration"); !time.empty())
    keys.expiration = expiration_in(time);
  return keys;
}

Keys keys_in_metadata_json(std::string_view json) {
  const formats::Settings object = object_in(json);
  Keys keys = keys_from_fields([&](const char* name) { return text_at(object, name); });
  keys.session_token = text_at(object, "Token");
  return keys;
}

Keys keys_in_process_json(std::string_view json) {
  const formats::Settings object = object_in(json);
  if (object["Version"].json() != "1") fail(ErrorCode::Malformed, "its Version is not 1");
  return keys_from_fields([&](const char* name) { return text_at(object, name); });
}

}  // namespace loadstone::remote::aws
