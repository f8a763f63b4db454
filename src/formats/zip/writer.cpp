#include "formats/zip/writer.h"

#include <algorithm>
#include <utility>

#include "core/align.h"
#include "formats/byte_reader.h"
#include "io/checksum.h"
#include "io/system/system.h"

namespace loadstone::formats::zip {
namespace {

constexpr std::size_t kBlockBytes = 512 * kKiB;
constexpr unsigned kMostThreads = 32;  // Each holds up to four blocks' worth of memory.
constexpr std::uint16_t kUtf8Name = 1U << 11U;
constexpr std::uint16_t kDescriptorFollows = 1U << 3U;
constexpr std::uint16_t kPaddingField = 0x4246;  // As torch marks it.
constexpr std::uint16_t kFirstOfJanuary1980 = 0x21;

/// Deflating can make data slightly larger, and the header comes before that is known.
bool has_large_sizes(const Member& member) { return member.size >= 0xF000'0000; }

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (append_number(bytes, numbers), ...);
  return bytes;
}

std::uint16_t u16(std::uint64_t value) {
  return static_cast<std::uint16_t>(std::min<std::uint64_t>(value, UINT16_MAX));
}
std::uint32_t u32(std::uint64_t value) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(value, UINT32_MAX));
}

std::string field(std::uint16_t id, const std::string& content) {
  return packed(id, u16(content.size())) + content;
}

/// What a local header and a directory entry share, up to the length of the extra fields.
std::string common_fields(const Member& member, bool zip64, const std::string& extra) {
  return packed(u16(zip64 ? 45 : 20), member.flags, member.method, u16(0), kFirstOfJanuary1980,
                member.crc, zip64 ? UINT32_MAX : u32(member.stored_size),
                zip64 ? UINT32_MAX : u32(member.size), u16(member.name.size()), u16(extra.size()));
}

std::string directory_entry(const Member& member) {
  constexpr std::uint16_t kMadeOnUnix = 0x0300 | 45;
  constexpr std::uint32_t kRegularFile = 0100644U << 16U;
  const bool zip64 = has_large_sizes(member) || member.header_offset >= UINT32_MAX;
  const std::string extra =
      zip64 ? field(kZip64Field, packed(member.size, member.stored_size, member.header_offset))
            : "";
  return std::string(kEntrySignature) + packed(kMadeOnUnix) + common_fields(member, zip64, extra) +
         packed(u16(0), u16(0), u16(0), kRegularFile,
                zip64 ? UINT32_MAX : u32(member.header_offset)) +
         member.name + extra;
}

}  // namespace

Writer::Writer(Sink& sink, bool deflates, unsigned threads)
    : sink_(sink),
      deflates_(deflates),
      threads_(std::min(threads != 0 ? threads : io::system::usable_cpus(), kMostThreads)) {}

void Writer::begin_member(std::string name, std::uint64_t size) {
  awaited_ = size;
  Member member{.name = std::move(name),
                .flags = u16(kUtf8Name | (sink_.seekable() ? 0U : kDescriptorFollows)),
                .method = deflates_ ? kDeflated : kStored,
                .stored_size = deflates_ ? 0 : size,
                .size = size};
  if (deflates_) {
    unopened_ = std::move(member);
    return;
  }
  open(std::move(member));
  if (size == 0) close();
}

void Writer::write(std::span<const std::byte> bytes) {
  if (!deflates_ && !bytes.empty()) return write_stored(bytes);
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kBlockBytes - gathered_.size());
    gathered_.append(reinterpret_cast<const char*>(bytes.data()), size);
    bytes = bytes.subspan(size);
    awaited_ -= size;
    if (gathered_.size() < kBlockBytes && awaited_ != 0) return;
    if (pending_.size() >= 2 * threads_) write_oldest_pending();
    pending_.push_back({std::exchange(unopened_, {}),
                        deflate_block(std::exchange(gathered_, {}), awaited_ == 0, threads_ > 1),
                        awaited_ == 0});
  }
}

void Writer::write_stored(std::span<const std::byte> bytes) {
  const bool in_parallel = threads_ > 1 && bytes.size() >= kMiB;
  std::future<std::uint32_t> crc =
      std::async(in_parallel ? std::launch::async | std::launch::deferred : std::launch::deferred,
                 io::crc32, current_.crc, bytes);
  append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  current_.crc = crc.get();
  awaited_ -= bytes.size();
  if (awaited_ == 0) close();
}

void Writer::write_oldest_pending() {
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  const Block block = oldest.block.get();
  if (oldest.opens) open(std::move(*oldest.opens));
  append(block.deflated);
  current_.crc = io::joined_crc(current_.crc, block.crc, block.size);
  current_.stored_size += block.deflated.size();
  if (oldest.closes) close();
}

void Writer::open(Member member) {
  current_ = std::move(member);
  current_.header_offset = position_;
  append(local_header());
}

std::string Writer::local_header() const {
  const bool zip64 = has_large_sizes(current_);
  std::string extra = zip64 ? field(kZip64Field, packed(current_.size, current_.stored_size)) : "";
  if (!deflates_) {
    const std::uint64_t start =
        current_.header_offset + kLocalHeaderBytes + current_.name.size() + extra.size() + 4;
    extra += field(kPaddingField, std::string(round_up(start, kTensorAlignment) - start, 'Z'));
  }
  return std::string(kLocalSignature) + common_fields(current_, zip64, extra) + current_.name +
         extra;
}

void Writer::close() {
  if (sink_.seekable()) {
    const std::string header = local_header();
    sink_.write(current_.header_offset, std::as_bytes(std::span(header)));
  } else if (has_large_sizes(current_)) {
    append("PK\x07\x08" + packed(current_.crc, current_.stored_size, current_.size));
  } else {
    append("PK\x07\x08" + packed(current_.crc, u32(current_.stored_size), u32(current_.size)));
  }
  directory_ += directory_entry(current_);
  ++member_count_;
}

void Writer::finish() {
  while (!pending_.empty()) write_oldest_pending();
  const std::uint64_t offset = position_;
  const std::uint64_t size = directory_.size();
  append(directory_);
  if (member_count_ >= UINT16_MAX || position_ >= UINT32_MAX) {
    const std::uint64_t record = position_;
    append(std::string(kEnd64Signature) + packed(std::uint64_t{44}, u16(45), u16(45), u32(0),
                                                 u32(0), member_count_, member_count_, size,
                                                 offset));
    append(std::string(kLocatorSignature) + packed(u32(0), record, u32(1)));
  }
  append(std::string(kEndSignature) + packed(u16(0), u16(0), u16(member_count_), u16(member_count_),
                                             u32(size), u32(offset), u16(0)));
}

void Writer::append(std::string_view bytes) {
  sink_.write(position_, std::as_bytes(std::span(bytes)));
  position_ += bytes.size();
}

}  // namespace loadstone::formats::zip
