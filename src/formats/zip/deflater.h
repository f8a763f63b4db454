#pragma once

#include <cstdint>
#include <future>
#include <string>

namespace loadstone::formats::zip {

/// A piece of a deflate stream that needs nothing from the pieces before it.
struct Block {
  std::string deflated;
  std::uint64_t size = 0;  ///< Inflated.
  std::uint32_t crc = 0;
};

/// On a thread of its own, if that is worth it and `in_parallel`. The future's destructor joins it.
std::future<Block> deflate_block(std::string bytes, bool is_last, bool in_parallel);

}  // namespace loadstone::formats::zip
