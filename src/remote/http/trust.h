#pragma once

#include <openssl/x509_vfy.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "remote/http/settings.h"

namespace loadstone::remote {

/// The trusted certificates, parsed once. libcurl would parse them for each of its handles, which
/// takes a tenth of a second each time.
class Trust {
 public:
  /// For `CURLOPT_SSL_CTX_DATA`. Null if libcurl must see to it: it does not use our OpenSSL, or
  /// the certificates cannot be read, which it will then report.
  X509_STORE* store_for(const HttpSettings& settings);

 private:
  using Store = std::unique_ptr<X509_STORE, decltype(&X509_STORE_free)>;

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Store> stores_;
};

}  // namespace loadstone::remote
