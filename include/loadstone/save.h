#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/io.h"
#include "loadstone/options.h"
#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"
#include "loadstone/utf8.h"

namespace loadstone {

/// Anything that can be saved to. Made implicitly, in the call. Only a path is saved atomically,
/// and only a path can hold a shard set.
class LOADSTONE_API Output {
 public:
  /// A file if the extension is a format's, else a model folder.
  Output(std::filesystem::path path) : target_(std::move(path)) {}
  Output(const std::string& path) : Output(detail::path_from_utf8(path)) {}
  Output(std::string_view path) : Output(detail::path_from_utf8(path)) {}
  Output(const char* path) : Output(detail::path_from_utf8(path)) {}

  /// Borrowed. Its content is replaced when the save has succeeded.
  Output(std::vector<std::byte>& bytes);
  /// Borrowed. Written in order from its present position, and never sought.
  Output(std::ostream& stream);

  template <std::derived_from<Sink> Derived>
  Output(std::shared_ptr<Derived> sink) : target_(std::shared_ptr<Sink>(std::move(sink))) {}

 private:
  friend class Writer;

  std::variant<std::filesystem::path, std::shared_ptr<Sink>> target_;
};

/// Streams the checkpoint, in bounded memory. A folder also gets the config and tokenizer files of
/// the folder that the checkpoint was opened from, with the config's dtype updated. In a folder,
/// each of the checkpoint's `components` gets its subfolder again.
LOADSTONE_API void save(const Output& output, const Checkpoint& checkpoint,
                        const SaveOptions& options = {});
LOADSTONE_API void save(const Output& output, const TensorMap& tensors,
                        const SaveOptions& options = {});

/// Saves tensors that are declared first and supplied one at a time. The constructor checks
/// everything that it can and writes nothing. A path is untouched until `commit`, and a writer
/// that is destroyed before then leaves nothing behind. For one thread at a time.
class LOADSTONE_API Writer {
 public:
  /// Of each declared tensor, the name, dtype and shape are used.
  Writer(const Output& output, std::vector<TensorInfo> tensors, const SaveOptions& options = {});
  /// Declares what `save` would write for this checkpoint.
  Writer(const Output& output, const Checkpoint& checkpoint, const SaveOptions& options = {});
  Writer(Writer&&) noexcept;
  Writer& operator=(Writer&&) noexcept;
  ~Writer();

  /// The names in the order of their data.
  std::vector<std::string> order() const;
  /// Whether the sink cannot seek, so that tensors must be supplied in `order()`.
  bool needs_order() const;
  /// The files that `commit` will create or replace. Empty unless the output is a path.
  std::vector<std::filesystem::path> files() const;
  /// The files that `commit` will delete, as the folder is now: the rest of the set it replaces.
  std::vector<std::filesystem::path> deleted() const;

  /// The tensor has the declared dtype and shape, and any strides. If a write fails after its
  /// arguments were accepted, the writer discards its work and refuses further calls.
  void write(std::string_view name, const Tensor& tensor);
  /// Supplies every tensor of the checkpoint.
  void write(const Checkpoint& checkpoint);
  /// Throws, naming them, if tensors have not been supplied.
  void commit();

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace loadstone
