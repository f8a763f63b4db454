#pragma once

#include <openssl/evp.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "io/descriptor.h"

namespace loadstone::remote {

/// Writes one blob of the cache, which is named by the hash of its content. It takes over what an
/// earlier download left, and leaves its own work for the next in the same way.
class BlobWriter {
 public:
  BlobWriter(std::filesystem::path blob, std::uint64_t size);

  /// How many of its first bytes are there.
  std::uint64_t done() const noexcept { return done_; }
  void append(std::span<const std::byte> bytes);
  /// Puts it in its place. If the hash is wrong, it removes what it has and gives false.
  bool commit();

 private:
  void take_over_partial(std::uint64_t size);
  void digest(std::span<const std::byte> bytes);

  std::filesystem::path blob_;
  // Its own name, since on some file systems everybody gets the lock.
  std::filesystem::path partial_;
  io::Descriptor file_;
  std::uint64_t done_ = 0;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace loadstone::remote
