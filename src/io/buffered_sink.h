#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/align.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// Joins small writes that follow or correct one another. Large ones pass straight through.
class BufferedSink final : public Sink {
 public:
  explicit BufferedSink(std::shared_ptr<Sink> inner) : inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  bool seekable() const override { return inner_->seekable(); }
  void reserve(std::uint64_t size) override { inner_->reserve(size); }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    if (bytes.empty()) return;
    if (offset >= offset_ && offset + bytes.size() <= offset_ + held_.size()) {
      std::ranges::copy(bytes, held_.data() + (offset - offset_));
      return;
    }
    const bool is_small = bytes.size() < kSmallWrite;
    if (!is_small || offset != offset_ + held_.size() || held_.size() >= kMostHeld) flush();
    if (!is_small) return inner_->write(offset, bytes);
    if (held_.empty()) offset_ = offset;
    held_.insert(held_.end(), bytes.begin(), bytes.end());
  }

  void commit() override {
    flush();
    inner_->commit();
  }

 private:
  static constexpr std::size_t kSmallWrite = 32 * kKiB;
  static constexpr std::size_t kMostHeld = 256 * kKiB;

  void flush() {
    if (!held_.empty()) inner_->write(offset_, held_);
    held_.clear();
  }

  std::shared_ptr<Sink> inner_;
  std::uint64_t offset_ = 0;
  std::vector<std::byte> held_;
};

}  // namespace loadstone::io
