#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/training/joiner.h"

// The layouts in which distributed training saves. Each has a test for the names of its files, and
// a reader. The reader gets those of the folder's files that pass the test, and gives nothing if
// they turn out to be of another kind.

namespace loadstone::formats::training {

/// torch.distributed.checkpoint: a pickle of metadata, and files of `torch.save` archives.
bool is_dcp_file(const std::string& name);
std::optional<Contents> read_dcp(Joiner joiner, std::span<const std::string> files);

/// The same, as its `HuggingFaceStorageWriter` writes it.
bool is_safetensors_of_rank(const std::string& name);
std::optional<Contents> read_safetensors_of_ranks(Joiner joiner,
                                                  std::span<const std::string> files);
/// Whether a safetensors file says that some of its tensors begin inside larger ones.
bool has_offset_tensors(const Description& file);

/// A `torch.save` of DTensors or ShardedTensors from each rank.
bool is_rank_file(const std::string& name);
std::optional<Contents> read_rank_files(Joiner joiner, std::span<const std::string> files);

/// The folder of one step of DeepSpeed's ZeRO.
bool is_zero_file(const std::string& name);
std::optional<Contents> read_zero(Joiner joiner, std::span<const std::string> files);

}  // namespace loadstone::formats::training
