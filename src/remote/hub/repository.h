#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/error.h"
#include "remote/http/client.h"
#include "remote/http/resource.h"
#include "remote/http/signed_link.h"
#include "remote/hub/listings.h"
#include "remote/hub/location.h"

namespace loadstone::remote {

/// The one refusal that no cached copy makes up for: the Hub knows the repository, and says no.
class NoSuchRevision : public Error {
 public:
  explicit NoSuchRevision(const std::string& message) : Error(ErrorCode::FileNotFound, message) {}
};

/// The Hub's protocol, for one repository or bucket. It is cheap to copy, and keeps no answer.
class Repository {
 public:
  Repository(HubLocation location, std::shared_ptr<Client> client);

  /// The same, with a single short attempt at each request, for when the cache could serve instead.
  /// With `waits_if_busy`, an answer such as 503 or 429 is still followed by the usual retries.
  Repository with_one_try(bool waits_if_busy) const;
  const HubLocation& location() const noexcept { return location_; }

  /// What the revision now means. See `may_be_cut_short`.
  Commit summary() const;
  /// Every file, sorted. `within` is a commit's hash, or for a bucket the start of its paths.
  std::vector<std::string> tree(const std::string& within) const;

  /// It makes its first request when it is first asked. For a bucket, `commit` is empty.
  std::shared_ptr<SignedLink> link_to(const std::string& commit, const std::string& file) const;
  Route route_through(std::shared_ptr<SignedLink> link) const;

 private:
  std::string api_url(std::string_view question) const;
  ResolvedFile resolve(const std::string& commit, const std::string& file) const;
  [[noreturn]] void refuse(std::string_view place, const Response& response) const;

  HubLocation location_;
  std::shared_ptr<Client> client_;
  std::string endpoint_;
  Credentials credentials_;
};

HttpSettings hub_settings();

}  // namespace loadstone::remote
