#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "loadstone/error.h"
#include "loadstone/io.h"
#include "loadstone/metadata.h"
#include "loadstone/options.h"
#include "loadstone/tensor_info.h"

namespace loadstone::formats {

/// What a parser found in one source, as the file claims it. `validate` checks it.
struct Header {
  std::vector<TensorInfo> tensors;  ///< Each with its `bytes` and `location`.
  Metadata metadata;
  std::vector<Warning> warnings;
  /// If set, the tensors must cover everything from here to the end, each byte once.
  std::optional<std::uint64_t> packed_from;
};

/// Lays out one file. Making one refuses what the format cannot hold, and writes nothing.
class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  virtual ~Encoder() = default;

  /// The tensors' indices, in the order in which no call has to seek.
  virtual std::span<const std::size_t> order() const = 0;
  virtual void begin(Sink& sink) = 0;
  /// Each tensor's bytes come in order, with no other tensor's in between.
  virtual void write(Sink& sink, std::size_t tensor, std::uint64_t offset,
                     std::span<const std::byte> bytes) = 0;
  virtual void finish(Sink& /*sink*/) {}
};

/// One row of the format table.
struct Format {
  std::string_view name;
  std::string_view extension;
  /// From the first `kHeadBytes` of a source, or all of a shorter one.
  bool (*recognizes)(std::string_view head);
  Header (*parse)(const Source& source, const Limits& limits);
  /// The tensors have passed `byte_count`. Errors need not name the file.
  std::unique_ptr<Encoder> (*make_encoder)(std::span<const TensorInfo> tensors,
                                           const std::optional<Metadata>& metadata);
};

inline constexpr std::size_t kHeadBytes = 1024;

/// The first is the default for saving.
std::span<const Format> all_formats();

/// In any letter case. Throws if there is no such format.
const Format& format_named(std::string_view name);

/// Whether people give this extension (`.bin`) to files of weights, of a format known here or not.
bool is_weights_extension(std::string_view extension);

}  // namespace loadstone::formats
