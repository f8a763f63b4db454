#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/layout.h"
#include "loadstone/options.h"

namespace loadstone::formats::zip {

inline constexpr std::string_view kLocalSignature = "PK\x03\x04";
inline constexpr std::string_view kEntrySignature = "PK\x01\x02";
inline constexpr std::string_view kEndSignature = "PK\x05\x06";
inline constexpr std::string_view kEnd64Signature = "PK\x06\x06";
inline constexpr std::string_view kLocatorSignature = "PK\x06\x07";
inline constexpr std::uint16_t kStored = 0;
inline constexpr std::uint16_t kDeflated = 8;
inline constexpr std::uint16_t kZip64Field = 1;
inline constexpr std::uint64_t kLocalHeaderBytes = 30;

/// An entry of the central directory.
struct Member {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = kStored;
  std::uint32_t crc = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint64_t header_offset = 0;
};

bool starts_as_zip(std::string_view head);

/// The name of the member that the file starts with, as far as `head` holds it.
std::string_view first_name(std::string_view head);

/// The members, without folders and macOS's side files. Throws unless the archive is the whole
/// file, apart from a few extra bytes at its end, for which it adds a warning.
std::vector<Member> read_directory(const Source& source, const Limits& limits,
                                   std::vector<Warning>& warnings);

/// Whether the name of one of its first million members fits. It keeps none, so it needs no limit,
/// and leaves a damaged directory to `read_directory`.
bool has_member(const Source& source, bool (*fits)(std::string_view name));

/// `archive.npz: member "x.npy"`, to begin a message.
std::string describe(const Source& source, const Member& member);

/// Where the member's bytes can be read, inflated if they need to be.
Layout locate(const std::shared_ptr<const Source>& source, const Member& member);

/// Reads the whole member, and throws if its CRC is wrong.
void verify(const std::shared_ptr<const Source>& source, const Member& member);

}  // namespace loadstone::formats::zip
