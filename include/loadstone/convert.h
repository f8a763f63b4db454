#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/dtype.h"
#include "loadstone/export.h"
#include "loadstone/open.h"
#include "loadstone/options.h"
#include "loadstone/quantization.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

/// A field does what the flag of its name does in `loadstone convert`, which docs/cli.md describes
/// in full. Messages name the fields in the flags' spelling, such as `--group-size`.
struct ConvertOptions {
  // The steps, in the order in which they run. Each glob sees the names of its own step.

  std::optional<std::string> root{};  ///< Takes the tensors under this key, and drops the prefix.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  std::vector<std::filesystem::path> lora{};  ///< Adapters to merge: paths or URLs.
  std::vector<double> lora_scale{};  ///< The strength of each adapter. If empty, all are 1.
  bool plain = false;  ///< Keeps a model's names and values on its way to or from GGUF.
  bool dequantize = false;
  std::optional<DType> dtype{};
  std::optional<std::string> quantize{};  ///< A type that `Checkpoint::quantize` takes.
  std::int64_t group_size = 0;            ///< For MLX's weights and `w4a16`: 32, 64 or 128.
  std::vector<std::string> keep{};  ///< Globs that `dequantize`, `dtype` and `quantize` pass over.
  std::vector<RenameRule> rename{};
  /// Set after `drop_metadata` is applied. In GGUF, a key that llama.cpp knows gets the type that
  /// llama.cpp reads. Any other key keeps its type, or is text if it is new. A list is JSON.
  std::map<std::string, std::string> metadata{};
  std::vector<std::string> drop_metadata{};

  // What is written.

  std::string to{};  ///< The format. If empty, the destination's extension decides.
  bool compress = false;
  std::uint64_t max_shard_size = 0;
  /// Plans the conversion, and neither converts the tensors nor writes anything. It also checks
  /// that the destination can be written to and has the room.
  bool dry_run = false;
  bool force = false;  ///< Without this, a destination that would replace anything is refused.
  bool sync = true;

  // These mean what they do in `OpenOptions` and `SaveOptions`.

  std::string format{};  ///< Of the source.
  Limits limits{};       ///< For the source, the adapters and `metadata_file`.
  unsigned threads = 0;
  /// The first report has `done == 0`. It comes after the checks, and before any file is created.
  /// A dry run reports nothing.
  ProgressCallback progress{};
  std::stop_token stop{};
  WarningCallback on_warning{};

  // More about the model and its metadata.

  /// Treats the model as this family: a name from `models::architectures`.
  std::optional<std::string> architecture{};
  /// Takes the tokenizer and the chat template from this folder: a path or a URL.
  std::optional<std::filesystem::path> tokenizer{};
  /// The source is an adapter of this model, and is written in the layout of the destination:
  /// GGUF's, PEFT's, or mlx-lm's if `to` is `mlx-lm`. The model's weights are not read.
  std::optional<std::filesystem::path> base{};
  /// Also writes the vision tower to this GGUF file, for llama.cpp.
  std::optional<std::filesystem::path> mmproj{};
  /// Gives a key a type, such as `U32` or `list:F32`, whether the key is set here or exists.
  std::map<std::string, std::string> metadata_type{};
  /// As `metadata`, but each value is the content of a UTF-8 file.
  std::map<std::string, std::filesystem::path> metadata_file{};

  // More about quantising, for a GGUF destination. They are as in `QuantizeOptions`.

  std::optional<std::filesystem::path> imatrix{};
  std::vector<TensorTypeRule> tensor_type{};
  /// In place of `quantize`: the most bytes of the whole file, or of all its shards.
  std::optional<std::uint64_t> size{};
};

/// What quantising made of a model. It leaves out a vision tower that has its own file.
struct QuantizationReport {
  struct Share {
    std::string type{};  ///< A dtype's name, or `mlx-4` and the like.
    std::uint64_t tensor_count = 0;
    std::uint64_t weight_count = 0;
  };
  /// A matrix whose rows do not divide into the blocks of the dtype that it was to have.
  struct Fallback {
    std::string name{};
    DType wanted = DType::Unknown;
    DType dtype = DType::Unknown;
    std::int64_t row_length = 0;
  };
  struct Loss {
    std::string name{};
    DType dtype = DType::Unknown;
    /// The norm of the error over that of the weights, in a sample of the rows. If the matrix has
    /// importance, that weighs the squares of each column.
    double relative_error = 0;
  };

  double bits_per_weight = 0;  ///< Over all the tensors, with their scales.
  std::vector<Share> types{};  ///< The type with the most weights comes first.
  std::vector<Fallback> fallbacks{};
  /// Of each matrix that was encoded for GGUF, the greatest error first. A dry run measures none.
  std::vector<Loss> losses{};
};

struct ConvertResult {
  /// The files that were written, or that a dry run would have written.
  std::vector<std::filesystem::path> files{};
  std::vector<TensorInfo> tensors{};  ///< What those files hold. None has a `location`.
  /// Empty, or a sentence that the user should see because the result may not be what they expect:
  /// "These are plain tensors, not a model for llama.cpp: the source has no config.json."
  std::string note{};
  /// The files of a replaced set that were deleted, or that a dry run would have deleted.
  std::vector<std::filesystem::path> deleted{};
  std::optional<QuantizationReport> quantization{};  ///< Only with `quantize` or `size`.
  std::uint64_t source_bytes = 0;                    ///< Of all the source's tensors.
};

/// Writes the source to a file or a model folder, as `loadstone convert` does and with the same
/// guards. It streams in bounded memory. After a failure the destination is whole, old or new.
LOADSTONE_API ConvertResult convert(const Input& source, const std::filesystem::path& destination,
                                    const ConvertOptions& options = {});

}  // namespace loadstone
