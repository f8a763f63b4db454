#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "remote/http/client.h"

namespace loadstone::remote {

/// How a service leads to one file.
struct Route {
  /// Where to ask. It is called again, with that URL, when the one that it led to has expired.
  std::function<Request(const std::string& expired)> find{};
  /// Throws for a response that is no success.
  std::function<void(std::string_view place, const Response&)> refuse = fail_refused;
  /// The URL names a content, so servers need not agree on its ETag.
  bool is_immutable = false;
  /// Sent with the range when renewing has not helped, for a server whose links work only once.
  std::optional<Request> last_resort{};
};

/// One version of a file on a server. Every response is checked against the first before a byte of
/// it is used, so no two versions mix.
class Resource {
 public:
  Resource(std::shared_ptr<Client> client, std::string name, Route route)
      : client_(std::move(client)), name_(std::move(name)), route_(std::move(route)) {}

  /// Fills `out`, or as much as the file has, resuming after faults. Nothing if the server ignores
  /// ranges; else the count.
  std::optional<std::size_t> fetch_range(std::uint64_t offset, std::span<std::byte> out);
  /// At least the file's first `count` bytes, or all of it, for a server that ignores ranges.
  std::string fetch_start(std::uint64_t count);

  /// Known after the first fetch, unless the server ignores ranges and gives no length.
  std::optional<std::uint64_t> size() const;
  /// What the first response said of the file, as text.
  std::string version() const;
  const std::string& name() const noexcept { return name_; }
  Client& client() const noexcept { return *client_; }

 private:
  struct Version {
    std::optional<std::uint64_t> size;
    std::string etag;
    std::string modified;
  };

  Response send(std::optional<io::ByteRange> range, const Receiver& receiver);
  void check_version(const Response& response, std::optional<std::uint64_t> size);

  const std::shared_ptr<Client> client_;
  const std::string name_;
  const Route route_;
  mutable std::mutex mutex_;
  std::optional<Request> last_good_;  // So that redirects are followed once.
  std::optional<Version> version_;
};

}  // namespace loadstone::remote
