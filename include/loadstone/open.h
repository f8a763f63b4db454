#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/io.h"
#include "loadstone/memory.h"
#include "loadstone/options.h"
#include "loadstone/tensor.h"
#include "loadstone/utf8.h"

namespace loadstone {

/// Anything that can be opened. Made implicitly, in the call. What is borrowed must stay valid and
/// unchanged while the checkpoint, a view of it or a stream over it lives.
class LOADSTONE_API Input {
 public:
  /// A file, a model folder or a shard index: a path, or a URL of `hf`, `http`, `https` or `s3`.
  Input(std::filesystem::path path) : parts_{std::move(path)} {}
  Input(const std::string& path) : Input(detail::path_from_utf8(path)) {}
  Input(std::string_view path) : Input(detail::path_from_utf8(path)) {}
  Input(const char* path) : Input(detail::path_from_utf8(path)) {}

  /// A file's bytes: borrowed, owned, or as the buffer has them.
  Input(std::span<const std::byte> bytes) : Input(Buffer(bytes.data(), bytes.size())) {}
  Input(const std::vector<std::byte>& bytes) : Input(std::span(bytes)) {}
  Input(std::vector<std::byte>&& bytes);
  Input(Buffer bytes);

  /// A seekable stream, borrowed. The file runs from its present position to its end. Reads move
  /// it.
  Input(std::istream& stream);

  template <std::derived_from<Source> Derived>
  Input(std::shared_ptr<Derived> source)
      : parts_{std::shared_ptr<const Source>(std::move(source))} {}

  /// Tensors that are in memory already. They are shared, not copied.
  Input(const TensorMap& tensors);
  Input(Checkpoint checkpoint) : parts_{std::move(checkpoint)} {}

  /// All of these as one checkpoint. A name that occurs twice is an error.
  Input(std::initializer_list<Input> inputs) : Input(std::vector<Input>(inputs)) {}
  template <std::convertible_to<Input> Each>
  Input(const std::vector<Each>& inputs) {
    for (const Each& input : inputs) append(input);
  }

 private:
  friend LOADSTONE_API Checkpoint open(const Input& input, const OpenOptions& options);

  void append(const Input& other) {
    parts_.insert(parts_.end(), other.parts_.begin(), other.parts_.end());
  }

  std::vector<std::variant<std::filesystem::path, std::shared_ptr<const Source>, Checkpoint>>
      parts_;
};

/// Reads and validates the headers, and no tensor.
LOADSTONE_API Checkpoint open(const Input& input, const OpenOptions& options = {});

/// `open(input).load(options)`. `options.on_warning` also gets the warnings from opening.
LOADSTONE_API TensorMap load(const Input& input, const LoadOptions& options = {});

}  // namespace loadstone
