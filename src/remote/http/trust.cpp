#include "remote/http/trust.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <openssl/err.h>

namespace loadstone::remote {

X509_STORE* Trust::store_for(const HttpSettings& settings) {
  const curl_version_info_data& curl = *curl_version_info(CURLVERSION_NOW);
  const std::string ours = fmt::format("OpenSSL/{}.", OPENSSL_VERSION_MAJOR);
  if (curl.ssl_version == nullptr || !std::string_view(curl.ssl_version).starts_with(ours))
    return nullptr;

  const char* file = settings.trusted_file.empty() ? curl.cainfo : settings.trusted_file.c_str();
  const char* folder =
      settings.trusted_folder.empty() ? curl.capath : settings.trusted_folder.c_str();
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = stores_.try_emplace({settings.trusted_file, settings.trusted_folder},
                                                   nullptr, X509_STORE_free);
  if (is_new) {
    Store store(X509_STORE_new(), X509_STORE_free);
    if (store && X509_STORE_load_locations(store.get(), file, folder) == 1) {
      X509_STORE_set_flags(store.get(),
                           X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);  // As libcurl.
      entry->second = std::move(store);
    }
    ERR_clear_error();
  }
  return entry->second.get();
}

}  // namespace loadstone::remote
