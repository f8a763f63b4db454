#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loadstone/io.h"
#include "loadstone/options.h"

// llama-imatrix's older format. It has a count of entries; for each a name, a count of calls and
// F32 values; and perhaps a trailer with a count of chunks and the name of the text. Every count is
// a little-endian I32. It has no signature and holds no weights, so the format table lacks it.

namespace loadstone::formats {

struct ImatrixDat {
  struct Entry {
    std::string name;
    std::int32_t calls = 0;    ///< Each value is a mean times this, unless this is 0.
    std::uint64_t offset = 0;  ///< Of the values, which lie within the file.
    std::int64_t count = 0;    ///< At least 1.
  };

  std::vector<Entry> entries{};
  std::int32_t chunks = 0;  ///< 0 if there is no trailer.
  std::string dataset{};
};

ImatrixDat parse_imatrix_dat(const Source& source, const Limits& limits);

}  // namespace loadstone::formats
