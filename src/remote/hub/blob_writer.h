#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "io/descriptor.h"
#include "remote/hub/content_digest.h"

namespace loadstone::remote {

/// A file that is to be written, of which the hash is known.
struct BlobTarget {
  Path path;
  Path partial_stem;  ///< What the names of its partial files begin with.
  std::string hash;
  bool may_replace = true;
};

/// Writes one file, which gets its name only if its hash is right. If it is destroyed before that,
/// it leaves its work for the next download.
class BlobWriter {
 public:
  BlobWriter(BlobTarget target, std::uint64_t size);
  BlobWriter(const BlobWriter&) = delete;
  BlobWriter& operator=(const BlobWriter&) = delete;
  ~BlobWriter();

  /// Begins with what another download has fetched. It takes that file if it is abandoned, and
  /// otherwise copies it. Call it before `append`.
  void resume();
  /// How many of its first bytes are there.
  std::uint64_t done() const noexcept { return done_; }
  void append(std::span<const std::byte> bytes);
  /// Puts it in its place. If the hash is wrong, it removes what it has and gives false.
  bool commit();

 private:
  void open_partial();

  BlobTarget target_;
  std::uint64_t size_;
  Path partial_;
  ContentDigest digest_;
  io::Descriptor file_;
  std::uint64_t done_ = 0;
};

}  // namespace loadstone::remote
