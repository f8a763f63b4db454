#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "remote/http/client.h"

namespace loadstone::remote {

struct ResolvedFile {
  Request request{};   ///< Where its bytes are, for now.
  std::string etag{};  ///< The hash of its content, if the server gives one.
  std::optional<std::uint64_t> size{};
};

/// Asks where a file's bytes are. It sends no range, since a server may sign its redirect for that
/// range alone, and it does not follow the redirect that leads to the storage. A mirror's redirect
/// to the Hub is followed. Afterwards `request` is the one that got the response.
Response ask_for_link(Client& client, std::string_view place, Request& request);

/// Resolves one file once, and once more for all threads when its signed URL expires.
class SignedLink {
 public:
  explicit SignedLink(std::function<ResolvedFile()> resolve) : resolve_(std::move(resolve)) {}

  /// `expired` is a URL that has just been refused.
  ResolvedFile get(const std::string& expired = {});

 private:
  const std::function<ResolvedFile()> resolve_;
  std::mutex mutex_;
  std::optional<ResolvedFile> resolved_;
};

}  // namespace loadstone::remote
