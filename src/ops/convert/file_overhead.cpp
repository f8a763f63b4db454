#include "ops/convert/file_overhead.h"

#include <algorithm>

#include "core/box.h"
#include "formats/gguf/gguf.h"
#include "ops/convert/metadata_edits.h"
#include "schemes/ggml/model_metadata.h"
#include "schemes/scheme.h"

namespace loadstone::ops {
namespace {

/// Of a GGUF file with this metadata and one small tensor.
std::uint64_t gguf_header_bytes(const std::optional<Metadata>& metadata) {
  const TensorInfo tensor{"x", DType::F32, {1}, sizeof(float)};
  return *formats::gguf::make_encoder({{&tensor, 1}, metadata})->position_of(0);
}

/// The most padding that can follow the tensor, whatever dtype it gets.
std::uint64_t most_gguf_padding(const TensorInfo& info, std::uint64_t alignment) {
  // Every dtype has an even number of bytes for this many values.
  constexpr std::uint64_t kValues = kMostBlockElements;
  const bool keeps_its_size = info.shape.size() < 2 && !schemes::is_quantized(info);
  const bool is_aligned = keeps_its_size
                              ? info.bytes % alignment == 0
                              : element_count(info.shape) % kValues == 0 &&
                                    2 * (element_count(info.shape) / kValues) % alignment == 0;
  return is_aligned ? 0 : alignment - 1;
}

}  // namespace

std::uint64_t gguf_file_overhead(const Checkpoint& view, const ConvertTarget& target,
                                 const ConvertOptions& options) {
  namespace gguf = formats::gguf;
  constexpr std::uint64_t kShardHeaderBytes = 192;  // The fixed header and the three split.* keys.
  constexpr std::uint64_t kTensorFieldsBytes = 24;  // Its name's length, rank, dtype and offset.

  JobWarnings unheard(nullptr);  // The edits are made again when the file is written.
  Metadata metadata =
      edited_metadata(view.metadata(), target, options, unheard).value_or(view.metadata());
  std::erase_if(metadata,
                [](const auto& entry) { return !gguf::holds_metadata(entry.first, entry.second); });
  const auto aligned = metadata.find(gguf::kAlignmentKey);
  const std::uint64_t alignment = aligned == metadata.end()
                                      ? gguf::kDefaultAlignment
                                      : std::get<std::uint32_t>(aligned->second.value());

  std::uint64_t bytes =
      gguf_header_bytes(std::move(metadata)) + alignment +
      gguf_header_bytes(schemes::longest_plan_description(options.imatrix.has_value()));
  std::uint64_t bytes_in_f32 = 0;
  for (const TensorInfo& info : view.infos()) {
    bytes += kTensorFieldsBytes + (options.rename.empty() ? info.name.size() : gguf::kLongestName) +
             info.shape.size() * sizeof(std::uint64_t) + most_gguf_padding(info, alignment);
    bytes_in_f32 += element_count(info.shape) * sizeof(float) + alignment;
  }
  if (options.max_shard_size == 0) return bytes;
  // Any two neighbouring shards hold more than one can. The count does not depend on the size
  // that is asked for, so that the least size that an error names is enough.
  const std::uint64_t pairs =
      std::min<std::uint64_t>(bytes_in_f32 / options.max_shard_size + 1, view.size());
  return bytes + 2 * pairs * (kShardHeaderBytes + alignment);
}

}  // namespace loadstone::ops
