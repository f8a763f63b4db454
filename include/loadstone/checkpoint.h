#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/adapter.h"
#include "loadstone/dtype.h"
#include "loadstone/error.h"
#include "loadstone/export.h"
#include "loadstone/metadata.h"
#include "loadstone/options.h"
#include "loadstone/quantization.h"
#include "loadstone/selector.h"
#include "loadstone/sharding.h"
#include "loadstone/stream.h"
#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

namespace engine {
class Catalog;
}

/// Gives a tensor's new name, or nothing to drop the tensor.
using Renamer = std::function<std::optional<std::string>(const std::string&)>;

/// Replaces every match of an RE2 `pattern` in a name. `\1` to `\9` stand for its groups.
struct RenameRule {
  std::string pattern{};
  std::string replacement{};
};

/// One tensor made of several, which it replaces at the place of the first.
struct Concat {
  std::string name{};
  std::vector<std::string> parts{};
  int axis = 0;
  bool stack = false;  ///< Join along a new axis, as `torch.stack` does.
};

/// A file that goes with a model's weights, such as its config or its tokenizer.
struct SideFile {
  std::string name{};  ///< What messages call it.
  std::string content{};
};

/// An immutable, ordered index of tensors, from `open`. Cheap to copy and safe to share between
/// threads. Its files close when its last copy, view and stream are gone; delivered tensors stay.
class LOADSTONE_API Checkpoint {
 public:
  // What is inside. References stay valid while any copy of this checkpoint lives.

  /// In the order of the files, and within each of its list, or for safetensors of its data.
  std::span<const TensorInfo> infos() const& noexcept;
  /// A copy, so that a loop over a temporary checkpoint is safe.
  std::vector<TensorInfo> infos() const&&;
  std::vector<std::string> names() const;
  std::size_t size() const noexcept;
  bool contains(std::string_view name) const noexcept;
  const TensorInfo& info(std::string_view name) const&;
  TensorInfo info(std::string_view name) const&&;
  /// Nothing unless this is a weight with scales beside it. Reads the config if it must. Throws,
  /// naming the scheme, for a weight that cannot be decoded.
  std::optional<Scaling> scaling(std::string_view name) const;
  /// For a checkpoint of distributed training: the parts that the tensor is joined from, replicas
  /// included. None for any other, or once a view has changed the tensor's values.
  std::vector<StoredPart> stored_parts(std::string_view name) const;
  const Metadata& metadata() const& noexcept;
  Metadata metadata() const&&;
  /// As `OpenOptions::format`; `memory` for a `TensorMap`; `mixed` for a list of different kinds.
  std::string format() const;
  /// What messages call it: the path that was opened, for one.
  std::string name() const;
  /// The names of the files or other sources that hold the tensors.
  std::vector<std::string> sources() const;
  /// If this was opened from a folder with models in subfolders, such as a diffusers pipeline: the
  /// names of those subfolders, sorted. Their tensors are named `SUBFOLDER.name`.
  std::vector<std::string> components() const;
  /// Reads a file of the model folder, if this is a model folder's weights and the file is there.
  std::optional<SideFile> side_file(std::string_view name) const;
  /// By absolute path or URL, a text for each file that has been read for this checkpoint: its
  /// weights, side files and adapters. Opening a file again gives another text if it has changed.
  /// Compare the texts, and do not parse them.
  std::map<std::string, std::string> file_versions() const;
  /// The classes of a pickle's objects that were kept as inert placeholders, sorted.
  std::vector<std::string> unknown_classes() const;
  /// From opening, and from every view and delivery so far, of this checkpoint or any view of it.
  std::vector<Warning> warnings() const;

  // Views. They compose, and leave their work to the delivery. Making one reads only what it must
  // know first, such as a config or an importance matrix; docs/cpp.md lists that. Where a view
  // changes chosen tensors (`slice`, `transpose`, `cast`), a glob that matches none is an error.

  Checkpoint filter(const Selector& which) const;
  /// These tensors, in this order. Its cost does not depend on the checkpoint's size.
  Checkpoint select(const std::vector<std::string>& names) const;
  Checkpoint rename(const Renamer& renamer) const;
  /// Applies every rule in turn to each name.
  Checkpoint rename(const std::vector<RenameRule>& rules) const;
  Checkpoint slice(const Selector& which, const Slices& slices) const;
  Checkpoint transpose(const Selector& which, int axis_a = -2, int axis_b = -1) const;
  Checkpoint concat(const std::vector<Concat>& groups) const;
  Checkpoint concat(std::string name, std::vector<std::string> parts, int axis = 0) const;
  /// One rank's part. The first rule that matches a tensor cuts it as `torch.chunk` does, with
  /// empty parts for surplus ranks; other tensors stay whole, and a rule that matches none is an
  /// error. A quantised weight is cut with its scales, and never inside a block on any rank.
  Checkpoint shard(int rank, int world_size, const std::vector<ShardRule>& rules) const;
  /// Reverses the bytes of each value, for tensors that were given big-endian.
  Checkpoint byteswap(const Selector& which) const;

  /// Converts the floating-point tensors to a floating-point `dtype`, rounding to nearest even, and
  /// decodes the quantised ones, whose scales go. Others stay as they are.
  Checkpoint cast(DType dtype) const;
  Checkpoint cast(DType dtype, const Selector& which) const;
  /// Converts this tensor, whatever its kind. A value that an integer `dtype` cannot hold is an
  /// error at delivery.
  Checkpoint cast_tensor(std::string_view name, DType dtype) const;
  /// `cast_tensor` for each name, in one pass for each dtype.
  Checkpoint cast_tensors(const std::map<std::string, DType>& dtypes) const;

  /// Decodes the quantised weights alone. Throws, naming the scheme, for one that is not decoded.
  Checkpoint dequantize(const DequantizeOptions& options = {}) const;
  /// Encodes the weight matrices. `type` is one of llama-quantize's names, such as `Q8_0`, `Q4_K_M`
  /// or `IQ3_XS`; `mlx-` and a number of bits; `fp8`, `fp8-block`, `nvfp4` or `w4a16`; or empty,
  /// with `options.size`. docs/quantization.md lists them. NaN or Inf is an error at delivery.
  Checkpoint quantize(std::string_view type, const QuantizeOptions& options = {}) const;
  /// Adds the adapter to the weights that it changes, in F32, and rounds once to `dtype`. That is
  /// by default the weight's own, or F32 for a quantised one, which is decoded.
  Checkpoint merge_lora(const Adapter& adapter, std::optional<DType> dtype = std::nullopt) const;

  // Delivery. Writing to a delivered tensor changes neither the source nor a later delivery.

  TensorMap load(const LoadOptions& options = {}) const;
  /// Here `options.dtype` converts integers and booleans too.
  Tensor load(std::string_view name, const LoadOptions& options = {}) const;
  /// Fills the caller's tensors, each converted to its own dtype, on its own device, over any
  /// strides that do not overlap. Every name and shape is checked first. `options.dtype`, `device`
  /// and `allocator` are not used. No destination may be memory that the checkpoint reads.
  void load_into(const TensorMap& destinations, const LoadOptions& options = {}) const;
  /// The tensors one at a time, in order.
  Stream<NamedTensor> stream(const LoadOptions& options = {}) const;
  /// The tensors' bytes in order, in bounded memory whatever their size. Every tensor gives at
  /// least one chunk.
  Stream<Chunk> chunks(const LoadOptions& options = {}) const;

 private:
  friend class engine::Catalog;

  explicit Checkpoint(std::shared_ptr<const engine::Catalog> catalog);

  std::shared_ptr<const engine::Catalog> catalog_;
};

}  // namespace loadstone
