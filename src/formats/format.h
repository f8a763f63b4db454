#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/layout.h"
#include "loadstone/error.h"
#include "loadstone/io.h"
#include "loadstone/metadata.h"
#include "loadstone/options.h"
#include "loadstone/tensor_info.h"

namespace loadstone::formats {

/// Which file of a set this is, in a format whose files say so themselves.
struct PlaceInSet {
  std::uint64_t number = 0;  ///< From 0.
  std::uint64_t count = 1;
  std::uint64_t tensors = 0;  ///< In all the parts.
};

/// What a parser found in one source, as the file claims it. `validate` checks it.
struct Header {
  /// Each with its `bytes` and `location`, or else each with a layout.
  std::vector<TensorInfo> tensors;
  std::vector<Layout> layouts;
  /// If set, the tensors must cover everything from here to the end, each byte once.
  std::optional<std::uint64_t> packed_from;

  std::vector<std::shared_ptr<const Source>> other_files;  ///< That hold some of the tensors.
  std::optional<PlaceInSet> part;
  Metadata metadata;
  std::vector<Warning> warnings;
  std::deque<std::string> skipped;  ///< What is no numeric tensor: `"name", a text array`.
  std::set<std::string> unknown_classes;

  void add(TensorInfo tensor, Layout layout) {
    tensors.push_back(std::move(tensor));
    layouts.push_back(std::move(layout));
  }
};

/// Opens a file by a path relative to the one that is being parsed.
using SiblingOpener = std::function<std::shared_ptr<const Source>(const std::string&)>;

struct ParseInput {
  std::shared_ptr<const Source> source;
  const OpenOptions& options;
  SiblingOpener open_sibling{};  ///< Empty unless the source is a file.
};

/// Lays out one file. Making one refuses what the format cannot hold, and writes nothing.
class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  virtual ~Encoder() = default;

  /// The tensors' indices, in the order in which no call has to seek.
  virtual std::vector<std::size_t> order() const = 0;
  virtual void begin(Sink& sink) = 0;
  /// Each tensor's bytes come in order, in at least one call, with no other tensor's in between.
  virtual void write(Sink& sink, std::size_t tensor, std::uint64_t offset,
                     std::span<const std::byte> bytes) = 0;
  /// Where the tensor's bytes will lie, if the encoder has no need to see them. Whoever puts them
  /// there may then leave out of `write` any but the last.
  virtual std::optional<std::uint64_t> position_of(std::size_t /*tensor*/) const {
    return std::nullopt;
  }
  virtual void finish(Sink& /*sink*/) {}
};

/// An encoder's errors need not name the file.
struct EncodeInput {
  std::span<const TensorInfo> tensors;  ///< They have passed `byte_count`, and outlive the encoder.
  const std::optional<Metadata>& metadata;
  PlaceInSet part{};
  bool compress = false;
  unsigned threads = 0;
};

enum class Sharding : std::uint8_t { None, Indexed, Numbered };

/// One row of the format table.
struct Format {
  std::string_view name;
  std::vector<std::string_view> extensions;  ///< The first is the usual one.
  /// `head` is the first `kHeadBytes` of the source, or all of a shorter one.
  bool (*recognizes)(const Source& source, std::string_view head);
  Header (*parse)(const ParseInput& input);

  std::unique_ptr<Encoder> (*make_encoder)(const EncodeInput& input) = nullptr;
  std::string_view name_in_folder{};  ///< Empty if no model folder has this format.
  Sharding sharding = Sharding::None;
  /// Whether a file can hold this entry of the metadata. Null if it can hold none.
  bool (*holds_metadata)(std::string_view key, const MetadataValue& value) = nullptr;
  bool compresses = false;
};

inline constexpr std::size_t kHeadBytes = 1024;

/// The first is the default for saving.
std::span<const Format> all_formats();

/// By its name or an extension, in any letter case. Throws if there is no such format.
const Format& format_named(std::string_view name);

/// Whether people give this extension (`.bin`) to files of weights, of a format known here or not.
bool is_weights_extension(std::string_view extension);

/// `0, 1, 2...`, for an encoder that keeps the order it is given.
std::vector<std::size_t> given_order(std::size_t count);
/// Opening refuses any other name, and a save must not make what cannot be opened.
void require_utf8_name(const TensorInfo& tensor);
/// For a file of distributed training that is opened by itself.
Warning one_rank_warning(std::string_view file);
[[noreturn]] void fail_dtype_not_held(std::string_view format, const TensorInfo& tensor);

}  // namespace loadstone::formats
