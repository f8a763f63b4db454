#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"
#include "io/store.h"

namespace loadstone::formats {

/// The contents of small files, by name.
using MadeFiles = std::map<std::string, std::string, std::less<>>;

/// Side files that are costly to make, and so are made only when one is asked for or saved.
struct DeferredFiles {
  std::vector<std::string> names;  ///< Every file that `make` may give.
  /// It leaves out a file that it cannot make, and says why to its callback, which may be empty.
  std::function<MadeFiles(const WarningCallback&)> make;

  /// Those that `make` gives and `names` still lists: a view may have struck some out.
  MadeFiles make_named(const WarningCallback& on_warning) const;
};

/// By name, side files that may be too large for memory. Each function writes and commits its sink.
using StreamedFiles = std::map<std::string, std::function<void(const std::shared_ptr<Sink>&)>>;

struct Description;

/// A model in a subfolder of the folder that was opened. See formats/components.h.
struct Component {
  std::string name;  ///< The subfolder's.
  /// It lacks what the whole holds for all components: sources, metadata, warnings and versions.
  std::shared_ptr<const Description> description{};

  std::string prefix() const { return name + '.'; }
};

/// By absolute path or URL, the `Store::version` of files that were read.
using FileVersions = std::map<std::string, std::string>;

/// All that is known of a checkpoint beside its tensors.
struct Description {
  std::string place;  ///< What messages call the whole.
  std::string format;
  std::vector<std::shared_ptr<const Source>> sources;
  Metadata metadata;
  std::vector<Warning> warnings;
  io::Place model_folder;  ///< Absolute. Empty unless it is a model folder's weights.
  std::string set_name{};  ///< The file's name, or the name that its shards share.
  std::set<std::string> unknown_classes{};
  /// Tensors of other shards, without which some of this checkpoint's have no meaning.
  std::set<std::string> parts_elsewhere{};
  Limits limits{};
  /// By name, the side files that a view made. Each stands in for any in `model_folder`.
  MadeFiles made_files{};
  DeferredFiles deferred_files{};  ///< More of them. One of `made_files` wins over its namesake.
  /// By name, the side files that a view took from elsewhere, and the folder of each. One of
  /// `made_files` wins over its namesake, of which it is an edited copy.
  std::map<std::string, io::Place, std::less<>> borrowed_files{};
  /// The files of `model_folder` that a view has outdated. They count as missing.
  std::set<std::string, std::less<>> withdrawn_files{};
  bool is_tokenizer_chosen = false;  ///< The caller gives one, so no adapter's is taken.
  /// Of the GGUF model that this is a view of, for the way back. It is not saved.
  std::shared_ptr<const Metadata> gguf_metadata{};
  /// Set in a view that was made for llama.cpp. It picks the tensors that a cast may not narrow.
  std::function<bool(const TensorInfo&)> needs_f32{};
  FileVersions file_versions{};  ///< Of the weights, their index, and any merged adapter.
  std::string family{};  ///< If not empty, the family of models that the caller says it is of.
  std::vector<Component> components{};  ///< Sorted by name. Empty for a single model.
  StreamedFiles streamed_files{};       ///< Saving writes each in place of any namesake.
  bool is_from_ranks = false;  ///< Its tensors were joined from the files of distributed training.

  /// For a view that has no side files, or others than its source's.
  void forget_side_files();
};

/// The validated headers of one or more sources.
struct Contents {
  Description description;
  std::vector<TensorInfo> tensors;
  Layouts layouts{};
  std::vector<PlaceInSet> parts{};  ///< Of the files that say that they are parts of a set.
  std::vector<std::string> names_in_whole_set{};  ///< Of a shard that is opened alone, if read.
};

/// `head` is the source's `read_head`.
Contents open_source(const ParseInput& input, std::string_view head);

/// Where one of the tensors is stored.
Layout layout_of(const Contents& contents, const TensorInfo& tensor);

/// Adds a warning that lists `Header::skipped`. Throws instead if no tensor is left.
void report_skipped(const std::string& place, const std::deque<std::string>& skipped,
                    bool has_tensors, std::vector<Warning>& warnings);

/// Warns of parts that are missing, and throws for parts that do not belong together.
void check_parts(Contents& contents);

/// Appends `part`, renumbering its tensors' sources. Of two metadata values under one key, the
/// first stays, with a warning.
void append(Contents& whole, Contents part, const Limits& limits);

}  // namespace loadstone::formats
