#pragma once

#include <cstdint>
#include <string>

#include "formats/byte_reader.h"

namespace loadstone::formats::protobuf {

/// Walks the fields of a protobuf message. Protobuf libraries want all of it in memory, and this
/// reads only the fields that are asked for.
class Message {
 public:
  Message(ByteReader& reader, Budget& budget, std::uint64_t end)
      : reader_(reader), budget_(budget), end_(end), field_end_(reader.position()) {}

  /// Moves to the next field, past whatever is left of this one. False at the end.
  bool next();
  std::uint64_t field() const noexcept { return field_; }

  // Each throws if the field is of another kind.

  std::uint64_t integer() const;
  std::string text() const;
  Message message() const;
  /// Calls `each` with the field's integer, or with each of its packed ones.
  template <class Each>
  void integers(Each each) const {
    if (wire_ != kLengthDelimited) return each(integer());
    while (reader_.position() < field_end_) each(varint(field_end_));
  }

  /// Where the field's bytes lie, be they one fixed-size number or any length of them.
  std::uint64_t offset() const noexcept { return reader_.position(); }
  std::uint64_t size() const;

 private:
  static constexpr std::uint64_t kVarint = 0;
  static constexpr std::uint64_t kFixed64 = 1;
  static constexpr std::uint64_t kLengthDelimited = 2;
  static constexpr std::uint64_t kFixed32 = 5;

  std::uint64_t varint(std::uint64_t end) const;
  [[noreturn]] void refuse(std::string_view fault) const;

  ByteReader& reader_;
  Budget& budget_;
  std::uint64_t end_;
  std::uint64_t field_end_;
  std::uint64_t field_ = 0;
  std::uint64_t wire_ = 0;
  std::uint64_t integer_ = 0;
};

}  // namespace loadstone::formats::protobuf
