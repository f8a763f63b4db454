#include "formats/zip/deflater.h"

#include <zlib.h>

#include <memory>
#include <new>

#include "core/align.h"
#include "io/checksum.h"

namespace loadstone::formats::zip {
namespace {

Block deflate_now(std::string& bytes, bool is_last) {
  constexpr int kMemoryLevel = 8;
  constexpr std::size_t kFlushBytes = 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> guard(&stream, deflateEnd);
  Block block{
      std::string(deflateBound(&stream, static_cast<uLong>(bytes.size())) + kFlushBytes, '\0'),
      bytes.size(), io::crc32(0, std::as_bytes(std::span(bytes)))};
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(block.deflated.data());
  stream.avail_out = static_cast<uInt>(block.deflated.size());
  deflate(&stream, is_last ? Z_FINISH : Z_SYNC_FLUSH);  // It cannot fail, with room for the bound.
  block.deflated.resize(stream.total_out);
  return block;
}

}  // namespace

std::future<Block> deflate_block(std::string bytes, bool is_last, bool in_parallel) {
  const bool worth_it = in_parallel && bytes.size() >= 16 * kKiB;
  // Where no thread starts, libstdc++ moves from its arguments a second time. So this is copied.
  const auto work = [shared = std::make_shared<std::string>(std::move(bytes)), is_last] {
    return deflate_now(*shared, is_last);
  };
  return std::async(worth_it ? std::launch::async | std::launch::deferred : std::launch::deferred,
                    work);
}

}  // namespace loadstone::formats::zip
