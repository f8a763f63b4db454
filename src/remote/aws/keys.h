#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace loadstone::remote::aws {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

/// What signs a request. No message may show any of it.
struct Keys {
  std::string access_key_id{};
  std::string secret_access_key{};
  std::string session_token{};
  std::optional<Time> expiration{};
};

/// One link of the credential chain.
struct KeySource {
  std::string name{};  ///< Follows "from" in a message: `the container's role`.
  /// Gives fresh keys at each call. It may wait, until the thread's `StopScope` says otherwise.
  std::function<Keys()> fetch{};
};

Time time_now();

/// Keys from the fields that every AWS service names alike. `field` gives the text of one, or an
/// empty string. Throws `Malformed`, with no value in its message, if the keys are not whole.
Keys keys_from_fields(const std::function<std::string(const char* name)>& field);

/// The answer of a container's or an instance's metadata service. Throws likewise.
Keys keys_in_metadata_json(std::string_view json);
/// The output of a `credential_process`. Throws likewise.
Keys keys_in_process_json(std::string_view json);

}  // namespace loadstone::remote::aws
