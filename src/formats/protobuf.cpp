#include "formats/protobuf.h"

#include "core/messages.h"

namespace loadstone::formats::protobuf {

bool Message::next() {
  reader_.skip(field_end_ - reader_.position());
  if (reader_.position() == end_) return false;
  const std::uint64_t tag = varint(end_);
  field_ = tag >> 3U;
  wire_ = tag & 7U;
  std::uint64_t length = 0;
  if (wire_ == kVarint) {
    integer_ = varint(end_);
  } else if (wire_ == kLengthDelimited) {
    length = varint(end_);
  } else if (wire_ == kFixed32 || wire_ == kFixed64) {
    length = wire_ == kFixed32 ? 4 : 8;
  } else {
    refuse("a field is of no known kind");
  }
  if (field_ == 0) refuse("a field has no number");
  reader_.require(length);
  if (length > end_ - reader_.position()) refuse("a field runs past its message");
  field_end_ = reader_.position() + length;
  return true;
}

std::uint64_t Message::integer() const {
  if (wire_ != kVarint) refuse("a field should be an integer");
  return integer_;
}

std::uint64_t Message::size() const {
  if (wire_ == kVarint) refuse("a field should not be an integer");
  return field_end_ - reader_.position();
}

std::string Message::text() const {
  budget_.spend(size());
  return std::string(reader_.bytes(size()));
}

Message Message::message() const { return {reader_, budget_, offset() + size()}; }

std::uint64_t Message::varint(std::uint64_t end) const {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = reader_.number<std::uint8_t>();
    if (reader_.position() > end) break;
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  refuse("an integer does not end");
}

void Message::refuse(std::string_view fault) const {
  fail(ErrorCode::Malformed, "{}: damaged: before byte {}, {}", reader_.source().name(),
       grouped(reader_.position()), fault);
}

}  // namespace loadstone::formats::protobuf
