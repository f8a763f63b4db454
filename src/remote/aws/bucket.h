#pragma once

#include <string>
#include <string_view>

#include "remote/aws/chain.h"
#include "remote/aws/config.h"
#include "remote/http/client.h"

namespace loadstone::remote::aws {

/// Where a bucket is, and how its requests are signed.
struct Bucket {
  /// Fetches the first keys, and asks the service whatever `config` leaves open.
  static Bucket find(const std::string& name, const Config& config, Client& client);

  /// `rest` follows the address and a slash: an encoded key, or a query.
  Request request(std::string_view rest) const;

  std::string address;  ///< With the bucket's name in its host or in its path.
  std::string region;
  Identity identity;
};

/// Whether an error code of S3 means that the bucket's name must be in the host.
bool refuses_addressing_by_path(std::string_view code);

}  // namespace loadstone::remote::aws
