// What the tests of saving share.

#pragma once

#include <algorithm>
#include <stdexcept>

#include "formats/samples.h"

namespace loadstone::test::save_support {

class RecordingSink final : public Sink {
 public:
  explicit RecordingSink(bool can_seek) : can_seek_(can_seek) {}

  std::string name() const override { return "recorder"; }
  bool seekable() const override { return can_seek_; }
  void reserve(std::uint64_t size) override { reserved = size; }
  void write(std::uint64_t offset, std::span<const std::byte> given) override {
    if (is_full) throw std::length_error("full");
    EXPECT_TRUE(can_seek_ || offset == bytes.size()) << offset;
    EXPECT_LE(offset + given.size(), reserved);
    bytes.resize(std::max(bytes.size(), offset + given.size()));
    bytes.replace(offset, given.size(), to_text(given));
  }
  void commit() override { ++commits; }

  std::string bytes;
  std::uint64_t reserved = 0;
  int commits = 0;
  bool is_full = false;

 private:
  bool can_seek_;
};

/// Bytes that do not repeat soon, so that a misplaced piece shows.
inline std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

}  // namespace loadstone::test::save_support
