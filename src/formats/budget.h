#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/arithmetic.h"
#include "loadstone/io.h"

namespace loadstone::formats {

/// Counts the memory that a parser spends on what it decodes, against `Limits::metadata_bytes`.
///
/// A limit below the default holds exactly. From the default up, what may be spent also follows the
/// file: a small one gets only a part of the limit, and one with many tensors gets more than it.
class Budget {
 public:
  /// `what` names the decoded thing in messages: `the pickle`.
  Budget(std::string file, std::uint64_t file_size, std::string_view what, std::uint64_t limit);
  Budget(const Source& source, std::string_view what, std::uint64_t limit)
      : Budget(source.name(), source.size(), what, limit) {}

  /// Call it before the memory is spent.
  void spend(std::uint64_t count, std::uint64_t each = 1) {
    require(count, each);
    spent_ += count * each;
  }
  /// Throws as `spend` would, for memory that is sure to be spent later.
  void require(std::uint64_t count, std::uint64_t each = 1) const {
    const std::uint64_t bytes = saturated(count, each);
    if (bytes == UINT64_MAX || bytes > allowed_ - spent_) refuse(count, each);
  }
  /// Adds the memory that one more tensor takes, as far as the file's size allows.
  void allow_for_tensor(std::uint64_t bytes) noexcept {
    allowed_ += std::min(bytes, ceiling_ - allowed_);
  }
  /// For what is decoded from several files: raises the allowance as if the file were that much
  /// larger.
  void allow_for_file(std::uint64_t size) noexcept;

 private:
  [[noreturn]] void refuse(std::uint64_t count, std::uint64_t each) const;

  std::string file_;
  std::uint64_t file_size_;
  std::string_view what_;
  std::uint64_t limit_;
  std::uint64_t ceiling_;  // What `allowed_` can grow to.
  std::uint64_t allowed_;
  std::uint64_t spent_ = 0;
};

}  // namespace loadstone::formats
