#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "loadstone/io.h"

namespace loadstone::io {

/// A raw deflate stream within a source.
struct Deflated {
  std::shared_ptr<const Source> source;
  std::string place;  ///< What messages call it.
  std::uint64_t offset = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
};

/// What it inflates to. A read that goes on from an earlier one is quick, and any other starts
/// over. One that reaches the end checks the CRC.
std::shared_ptr<const Source> inflated_source(Deflated deflated);

}  // namespace loadstone::io
