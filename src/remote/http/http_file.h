#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "io/remote_source.h"
#include "remote/http/resource.h"

namespace loadstone::remote {

/// A file on a server. Large reads go straight to their destination, and small ones are pooled.
class HttpFile final : public io::RemoteSource {
 public:
  /// Fetches its start, which gives its size and mostly holds its header.
  explicit HttpFile(std::unique_ptr<Resource> resource);
  ~HttpFile() override;

  std::string name() const override { return resource_->name(); }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;
  void expect(std::span<const io::ByteRange> ranges) const override;

  std::string version() const { return resource_->version(); }
  /// Whether the server ignores ranges, so that the file is held in memory as far as it is read.
  bool is_spooled() const noexcept { return is_spooled_; }

 private:
  /// Copies what is held of the start of `out`, and says how much that is.
  std::size_t read_held(std::uint64_t offset, std::span<std::byte> out) const;
  void fetch(std::uint64_t offset, std::span<std::byte> out) const;
  void read_spooled(std::uint64_t offset, std::span<std::byte> out) const;

  const std::unique_ptr<Resource> resource_;
  std::uint64_t size_ = 0;

  mutable std::mutex held_mutex_;
  mutable std::map<std::uint64_t, std::vector<std::byte>>
      held_;  // The start, and what was expected.

  mutable std::atomic<bool> is_spooled_ = false;
  mutable std::mutex spool_mutex_;
  mutable std::string spool_;
};

}  // namespace loadstone::remote
