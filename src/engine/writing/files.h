#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/steps/step.h"
#include "engine/writing/declaration.h"
#include "formats/format.h"
#include "formats/sets/set_saver.h"
#include "io/file_sink.h"
#include "io/path.h"

namespace loadstone::engine {

using SaveTarget = std::variant<Path, std::shared_ptr<Sink>>;

/// The file or the shards of one save, which has a set of them for each component. Each is opened
/// at its first byte and closed at its last. Making them checks the declaration against the format
/// and the target, and writes nothing.
class OutputFiles {
 public:
  OutputFiles(const SaveTarget& target, const Declaration& declaration, const SaveOptions& options);

  /// Indices of the declared tensors, in the order of their data.
  std::vector<std::size_t> order() const;
  std::string_view format_name() const noexcept { return format_name_; }
  std::size_t shard_of(std::size_t tensor) const { return shard_of_[tensor]; }
  bool needs_order() const { return given_sink_ && !given_sink_->seekable(); }
  std::vector<Path> paths() const;
  std::vector<Path> deleted_paths() const;

  /// A tensor's bytes come in order, and then `end_tensor`.
  void write(std::size_t tensor, std::uint64_t offset, std::span<const std::byte> bytes);
  /// Whether `share` is worth trying with a tensor that `step` makes.
  bool may_share(std::size_t tensor, const Step& step) const;
  /// In place of `write`: lets the file share the blocks in which the tensor is stored. False if
  /// the file system refuses, and the tensor must then be written.
  bool share(std::size_t tensor, const Step& step);
  void end_tensor(std::size_t tensor);

  struct Reservation {
    Path file;
    std::uint64_t offset = 0;
  };
  /// In place of all writing, for a path: makes each file in the staging folder, with its header
  /// and its full size, and says where each tensor's bytes go. Others write them before `commit`.
  std::vector<Reservation> reserve(const Declaration& declaration);
  void commit();

 private:
  struct Shard {
    std::size_t first = 0;  // It holds consecutive declared tensors.
    std::size_t count = 0;
    std::size_t ended = 0;
    std::unique_ptr<formats::Encoder> encoder{};
    std::unique_ptr<Sink> sink{};
    io::FileSink* file = nullptr;        // What is behind the sink, if this save made it.
    formats::SetSaver* saver = nullptr;  // Null if the sink was given.
    std::size_t number = 0;              // Within its set.
    bool is_closed = false;
  };

  // In these three, the shards are those of one set, and count its tensors from 0.
  static std::vector<Shard> cut_into_shards(const std::vector<TensorInfo>& tensors,
                                            std::uint64_t max_shard_size);
  static void make_encoders(std::span<Shard> shards, const formats::Format& format,
                            const Declaration& declaration, const std::optional<Metadata>& metadata,
                            const SaveOptions& options);
  void plan_set(std::span<Shard> shards, formats::Destination destination,
                const Declaration& declaration, const SaveOptions& options);

  void add_set(const SaveTarget& target, const Declaration& declaration,
               const SaveOptions& options);
  void plan_beside_components(const Path& folder, const formats::SideFiles& files,
                              const SaveOptions& options);
  /// In the order in which they publish.
  std::vector<const formats::SetSaver*> all_savers() const;
  Shard& open(std::size_t index);
  void close(std::size_t index);

  std::string_view format_name_;
  std::shared_ptr<Sink> given_sink_;
  // In this order, so that files go before their folders do, and subfolders before the folder.
  std::optional<formats::SetSaver> beside_components_;
  std::deque<formats::SetSaver> savers_;
  std::vector<Shard> shards_;
  std::vector<std::size_t> shard_of_;
  std::vector<Path> read_only_files_;  // Reserved, and writable until the commit.
};

/// What messages call the target.
std::string name_of(const SaveTarget& target);

}  // namespace loadstone::engine
