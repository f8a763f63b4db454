#include "formats/zip/directory.h"

#include <algorithm>
#include <cstring>

#include "core/align.h"
#include "core/messages.h"
#include "formats/byte_reader.h"
#include "formats/validate.h"
#include "io/inflated.h"
#include "io/pages.h"
#include "io/remote_source.h"

namespace loadstone::formats::zip {
namespace {

constexpr std::uint64_t kEndBytes = 22;
constexpr std::uint64_t kEnd64Bytes = 56;
constexpr std::uint64_t kLocatorBytes = 20;
constexpr std::uint64_t kEntryBytes = 46;  // Without its name.

void expect(ByteReader& reader, std::string_view signature, std::string_view what) {
  if (reader.bytes(signature.size()) == signature) return;
  fail(ErrorCode::Malformed, "{}: damaged: there is no zip {} at byte {}", reader.source().name(),
       what, grouped(reader.position() - signature.size()));
}

std::uint64_t find_end(const Source& source) {
  // A comment of up to 64 KiB may follow it, and hardly ever does.
  for (const std::uint64_t most : {kEndBytes, kEndBytes + UINT16_MAX}) {
    const std::uint64_t size = std::min(most, source.size());
    if (size < kEndBytes) break;
    ByteReader reader(source, source.size() - size, source.size(), "the zip directory");
    const std::size_t at = reader.bytes(size).rfind(kEndSignature, size - kEndBytes);
    if (at != std::string_view::npos) return source.size() - size + at;
  }
  fail(ErrorCode::Truncated,
       "{}: truncated: a zip archive ends with its directory, and these {} bytes have none; "
       "download it again",
       source.name(), grouped(source.size()));
}

// Archives that follow one another each count offsets from their own start. So the last one's
// directory seems to describe the first, and would pass for the whole file's.
[[noreturn]] void fail_as_several(const Source& source) {
  fail(ErrorCode::Unsupported,
       "{}: its zip directory describes only a part of it, as when several archives follow one "
       "another in a .distcp file of torch.distributed.checkpoint; open such a file by its path, "
       "beside its .metadata",
       source.name());
}

/// The bytes after the end record and its comment.
std::uint64_t count_extra_bytes(const Source& source, std::uint64_t end) {
  ByteReader reader(source, end + kEndBytes - 2, source.size(), "the zip directory");
  const auto comment_size = reader.number<std::uint16_t>();
  reader.skip(std::min<std::uint64_t>(comment_size, reader.remaining()));
  const std::uint64_t extra = reader.remaining();
  if (extra >= kLocalSignature.size() && reader.bytes(kLocalSignature.size()) == kLocalSignature) {
    fail_as_several(source);
  }
  return extra;
}

bool has_signature_at(const Source& source, std::uint64_t offset, std::string_view signature) {
  return ByteReader(source, offset, source.size(), "the zip directory").bytes(signature.size()) ==
         signature;
}

struct Directory {
  std::uint64_t count = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::uint64_t record_offset = 0;  ///< Of the record that gives the others.
  std::uint64_t extra_bytes = 0;
};

Directory find_directory(const Source& source) {
  const std::uint64_t end = find_end(source);
  const std::uint64_t extra_bytes = count_extra_bytes(source, end);
  if (end >= kLocatorBytes) {
    const std::uint64_t locator_offset = end - kLocatorBytes;
    ByteReader locator(source, locator_offset, end, "the zip directory");
    if (locator.bytes(4) == kLocatorSignature) {
      locator.skip(4);
      const auto start = locator.number<std::uint64_t>();
      if (locator_offset >= kEnd64Bytes && start < locator_offset - kEnd64Bytes &&
          has_signature_at(source, locator_offset - kEnd64Bytes, kEnd64Signature)) {
        fail_as_several(source);
      }
      ByteReader record(source, start, end, "the zip directory");
      expect(record, kEnd64Signature, "directory");
      const auto record_size = record.number<std::uint64_t>();
      if (record_size != locator_offset - record.position()) {
        fail(ErrorCode::Malformed,
             "{}: damaged: the zip records do not reach from byte {} to its end", source.name(),
             grouped(start));
      }
      record.skip(20);
      return {record.number<std::uint64_t>(), record.number<std::uint64_t>(),
              record.number<std::uint64_t>(), start, extra_bytes};
    }
  }
  ByteReader record(source, end + 10, source.size(), "the zip directory");
  const Directory directory{record.number<std::uint16_t>(), record.number<std::uint32_t>(),
                            record.number<std::uint32_t>(), end, extra_bytes};
  if (directory.offset + directory.size < end &&
      has_signature_at(source, end - directory.size - directory.offset,
                       directory.size == 0 ? kEndSignature : kLocalSignature)) {
    fail_as_several(source);
  }
  return directory;
}

void read_extra_fields(ByteReader& reader, std::uint64_t end, Member& member) {
  while (reader.position() + 4 <= end) {
    const auto id = reader.number<std::uint16_t>();
    const auto size = reader.number<std::uint16_t>();
    const std::uint64_t field_end = std::min(reader.position() + size, end);
    for (std::uint64_t* value : {&member.size, &member.stored_size, &member.header_offset}) {
      if (id == kZip64Field && *value == UINT32_MAX && reader.position() + 8 <= field_end) {
        *value = reader.number<std::uint64_t>();
      }
    }
    reader.skip(field_end - reader.position());
  }
  reader.skip(end - reader.position());
}

/// From after its signature.
Member read_entry(ByteReader& reader) {
  Member member;
  reader.skip(4);  // Versions.
  member.flags = reader.number<std::uint16_t>();
  member.method = reader.number<std::uint16_t>();
  reader.skip(4);  // Time and date.
  member.crc = reader.number<std::uint32_t>();
  member.stored_size = reader.number<std::uint32_t>();
  member.size = reader.number<std::uint32_t>();
  const auto name_size = reader.number<std::uint16_t>();
  const auto extra_size = reader.number<std::uint16_t>();
  const auto comment_size = reader.number<std::uint16_t>();
  reader.skip(8);  // Disk and attributes.
  member.header_offset = reader.number<std::uint32_t>();
  member.name = reader.bytes(name_size);
  read_extra_fields(reader, reader.position() + extra_size, member);
  reader.skip(comment_size);
  return member;
}

bool is_content(const Member& member) {
  return !member.name.ends_with('/') && !member.name.starts_with("__MACOSX/");
}

/// An archive has a few members beside its tensors, which a low limit should not count.
void check_member_count(const Source& source, std::uint64_t count, const Limits& limits) {
  if (count <= std::max<std::uint64_t>(limits.tensors, UINT16_MAX)) return;
  check_limit(source.name(), "the number of members", count, limits.tensors, "tensors");
}

void require_readable(const Source& source, const Member& member) {
  constexpr std::uint64_t kBestRatio = 1032;  // Of deflate.
  if ((member.flags & 1U) != 0) {
    fail(ErrorCode::Unsupported, "{} is encrypted", describe(source, member));
  }
  if (member.method != kStored && member.method != kDeflated) {
    fail(ErrorCode::Unsupported, "{} is compressed by method {}; only deflate is supported",
         describe(source, member), member.method);
  }
  if (member.method == kStored ? member.size != member.stored_size
                               : member.size / kBestRatio > member.stored_size) {
    fail(ErrorCode::Malformed, "{}: damaged: {} stored bytes cannot hold {}",
         describe(source, member), grouped(member.stored_size), grouped(member.size));
  }
}

/// What opening reads of each member: its own header, and an array's.
std::vector<io::ByteRange> member_headers(const std::vector<Member>& members) {
  std::vector<io::ByteRange> ranges;
  for (const Member& member : members) {
    const std::uint64_t beyond = member.name.ends_with(".npy") ? 6 * kKiB : 0;
    ranges.push_back({member.header_offset, kLocalHeaderBytes + member.name.size() + beyond});
  }
  return ranges;
}

}  // namespace

bool starts_as_zip(std::string_view head) {
  return head.starts_with(kLocalSignature) || head.starts_with(kEndSignature);
}

std::string_view first_name(std::string_view head) {
  if (head.size() < kLocalHeaderBytes || !head.starts_with(kLocalSignature)) return {};
  std::uint16_t size = 0;
  std::memcpy(&size, head.data() + kLocalHeaderBytes - 4, sizeof size);
  return head.substr(kLocalHeaderBytes, size);
}

std::vector<Member> read_directory(const Source& source, const Limits& limits,
                                   std::vector<Warning>& warnings) {
  const Directory directory = find_directory(source);
  if (directory.extra_bytes != 0) {
    warnings.push_back(
        {WarningCode::Nonstandard, fmt::format("{}: {} extra bytes after the zip archive",
                                               source.name(), grouped(directory.extra_bytes))});
  }
  ByteReader reader(source, directory.offset, source.size(), "the zip directory");
  reader.require(directory.size);
  check_limit(source.name(), "the zip directory's size in bytes", directory.size,
              limits.metadata_bytes, "metadata_bytes");
  const std::uint64_t room = directory.size / kEntryBytes;
  check_member_count(source, std::min(directory.count, room), limits);
  std::vector<Member> members;
  io::reserve_in_huge_pages(members, std::min(room, limits.tensors));
  std::uint64_t count = 0;
  for (; reader.position() < directory.offset + directory.size; ++count) {
    check_member_count(source, count + 1, limits);
    expect(reader, kEntrySignature, "entry");
    if (Member member = read_entry(reader); is_content(member))
      members.push_back(std::move(member));
  }
  // Writers without zip64 let the count wrap, or stop it at its largest value.
  const bool count_agrees = directory.count == count || directory.count == count % 65'536 ||
                            directory.count == std::min<std::uint64_t>(count, UINT16_MAX);
  if (!count_agrees || reader.position() != directory.record_offset) {
    fail(ErrorCode::Malformed,
         "{}: damaged: the zip directory should list {} members up to byte {}, and lists {} up to "
         "byte {}; download it again",
         source.name(), grouped(directory.count), grouped(directory.record_offset), grouped(count),
         grouped(reader.position()));
  }
  if (const auto* remote = io::RemoteSource::of(source)) remote->expect(member_headers(members));
  return members;
}

bool has_member(const Source& source, bool (*fits)(std::string_view name)) {
  constexpr int kMostTried = 1'000'000;
  ByteReader reader(source, find_directory(source).offset, source.size(), "the zip directory");
  for (int i = 0; i < kMostTried && reader.bytes(kEntrySignature.size()) == kEntrySignature; ++i) {
    if (const Member member = read_entry(reader); is_content(member) && fits(member.name))
      return true;
  }
  return false;
}

std::string describe(const Source& source, const Member& member) {
  return fmt::format("{}: member {}", source.name(), in_quotes(member.name));
}

Layout locate(const std::shared_ptr<const Source>& source, const Member& member) {
  require_readable(*source, member);
  std::uint64_t offset = member.header_offset + kLocalHeaderBytes + member.name.size();
  ByteReader header(*source, member.header_offset, offset, "a zip member's header");
  expect(header, kLocalSignature, "member");
  header.skip(22);
  const auto name_size = header.number<std::uint16_t>();
  offset += header.number<std::uint16_t>();  // The extra fields.
  // No CRC covers a name.
  if (name_size != member.name.size() || header.bytes(name_size) != member.name) {
    fail(ErrorCode::Malformed, "{}: damaged: its own header gives it another name",
         describe(*source, member));
  }
  ByteReader(*source, offset, source->size(), "a zip member").require(member.stored_size);
  if (member.method == kStored) return {.source = source, .offset = offset, .room = member.size};

  io::Deflated deflated{
      source, describe(*source, member), offset, member.stored_size, member.size, member.crc};
  return {
      .source = io::inflated_source(std::move(deflated)), .room = member.size, .sequential = true};
}

void verify(const std::shared_ptr<const Source>& source, const Member& member) {
  const Layout whole = locate(source, member);
  ByteReader reader(*whole.source, whole.offset, whole.offset + whole.room, "a zip member");
  std::uint32_t crc = 0;
  while (reader.remaining() != 0) {
    crc = io::crc32(
        crc,
        std::as_bytes(std::span(reader.bytes(std::min<std::uint64_t>(reader.remaining(), kMiB)))));
  }
  if (crc != member.crc) io::fail_checksum(describe(*source, member), crc, member.crc);
}

}  // namespace loadstone::formats::zip
