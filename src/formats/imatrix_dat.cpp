#include "formats/imatrix_dat.h"

#include "core/align.h"
#include "core/messages.h"
#include "formats/byte_reader.h"

namespace loadstone::formats {
namespace {

class ImatrixDatParser {
 public:
  ImatrixDatParser(const Source& source, const Limits& limits)
      : limits_(limits),
        reader_(source, 0, source.size(), kWhat),
        budget_(source, kWhat, limits.metadata_bytes) {}

  ImatrixDat parse() && {
    constexpr std::uint64_t kSmallestEntry = 17;
    const std::int32_t entries = count("the number of entries", 1);
    // The format has no signature, so this is where a file of another kind shows.
    if (static_cast<std::uint64_t>(entries) > reader_.remaining() / kSmallestEntry) {
      fail(ErrorCode::UnknownFormat,
           "{}: not an importance matrix, or only the start of one: it is no GGUF file, and too "
           "short for a .dat file of {} entries",
           file(), grouped(entries));
    }
    check_limit(file(), "the number of entries", entries, limits_.tensors, "tensors");
    budget_.spend(entries, sizeof(ImatrixDat::Entry));
    ImatrixDat matrix;
    matrix.entries.reserve(entries);
    for (std::int32_t i = 0; i < entries; ++i) matrix.entries.push_back(entry());
    if (reader_.remaining() == 0) return matrix;
    matrix.chunks = count("the number of chunks", 0);
    matrix.dataset = text("the length of the dataset's name", 0);
    if (reader_.remaining() != 0) {
      fail(ErrorCode::Malformed, "{}: damaged: {} bytes follow the importance matrix", file(),
           grouped(reader_.remaining()));
    }
    return matrix;
  }

 private:
  static constexpr std::string_view kWhat = "the importance matrix";

  std::string file() const { return reader_.source().name(); }

  std::int32_t count(std::string_view what, std::int32_t least) {
    const std::uint64_t position = reader_.position();
    const auto number = reader_.number<std::int32_t>();
    if (number >= least) return number;
    fail(ErrorCode::Malformed,
         "{}: not an importance matrix, or a damaged one: at byte {}, {} is {}", file(),
         grouped(position), what, number);
  }

  std::string text(std::string_view what, std::int32_t least) {
    const std::int32_t length = count(what, least);
    reader_.require(length);
    budget_.spend(length);
    return std::string(reader_.bytes(length));
  }

  ImatrixDat::Entry entry() {
    ImatrixDat::Entry entry{.name = text("the length of a name", 1)};
    entry.calls = count("a number of calls", 0);
    entry.count = count("a number of values", 1);
    entry.offset = reader_.position();
    // Reading through short values costs a server fewer requests than skipping them.
    if (const std::uint64_t bytes = entry.count * sizeof(float); bytes <= 128 * kKiB) {
      reader_.bytes(bytes);
    } else {
      reader_.skip(bytes);
    }
    return entry;
  }

  const Limits& limits_;
  ByteReader reader_;
  Budget budget_;
};

}  // namespace

ImatrixDat parse_imatrix_dat(const Source& source, const Limits& limits) {
  return ImatrixDatParser(source, limits).parse();
}

}  // namespace loadstone::formats
