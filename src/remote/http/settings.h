#pragma once

#include <string>

namespace loadstone::remote {

/// What the environment says about all requests.
struct HttpSettings {
  /// Each argument names a service's own variable, which may be null.
  static HttpSettings from_environment(const char* timeout_variable = nullptr,
                                       const char* trust_variable = nullptr);
  /// For one attempt with no retry, limited by `timeout_variable`, or else to 10 s at most.
  HttpSettings for_one_try(const char* timeout_variable) const;

  long timeout = 0;  ///< In seconds, to connect and then between signs of life.
  long retries = 0;
  long retries_if_busy = 0;    ///< If it is more, after an answer that asks for another attempt.
  std::string trusted_file{};  ///< If empty, libcurl's own.
  std::string trusted_folder{};
};

}  // namespace loadstone::remote
