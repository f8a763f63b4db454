#pragma once

#include <openssl/evp.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "io/path.h"

namespace loadstone::remote {

/// Computes the hash by which the Hub knows a file: SHA-256 for a large one, and for one that is
/// kept in git, git's name for it.
class ContentDigest {
 public:
  /// The length of `like`, which is a hash, says which of the two is meant.
  ContentDigest(std::string_view like, std::uint64_t size);

  void add(std::span<const std::byte> bytes);
  /// In hex. Call it once.
  std::string finish();

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

/// Gives `take` up to `most` of a file's first bytes, in pieces. Another process may be writing or
/// removing the file, so it just ends where it can read no more. It can be stopped.
void read_start_of(const Path& file, std::uint64_t most,
                   const std::function<void(std::span<const std::byte>)>& take);

/// The hash of a file on this machine, of the same kind as `like`.
std::string hash_of_file(const Path& file, std::string_view like);

}  // namespace loadstone::remote
