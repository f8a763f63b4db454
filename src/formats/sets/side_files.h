#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/contents.h"
#include "io/path.h"
#include "loadstone/io.h"
#include "loadstone/options.h"

namespace loadstone::formats {

inline constexpr std::string_view kConfigFile = "config.json";

/// The config, tokenizer and other small files that go with a model folder's weights.
struct SideFiles {
  io::Place folder;
  std::vector<Path> names;                ///< Relative to `folder`.
  MadeFiles made;                         ///< Those of `names` that are not copied.
  std::vector<std::string> left_out{};    ///< Other files and folders, apart from weights.
  std::vector<std::string> unreadable{};  ///< Broken links, pipes and the like, left out too.
  /// Withdrawn files that a save in place leaves where they are.
  std::vector<std::string> stale{};
  StreamedFiles streamed{};  ///< More of `names` that are not copied. These win over `made`.

  /// Adds a file of `folder` to be copied, unless one of its name is made. Throws if it cannot be
  /// read and loaders need it.
  void carry(const Path& name);
  void add_streamed(const StreamedFiles& files);
};

/// True of the names of configs, tokenizers, licences and other text that goes with a model.
bool is_side_file(const std::string& name);

/// True of configs, tokenizers and chat templates, and not of a licence or a log.
bool is_read_by_loaders(const std::string& name);
/// True of the modules of sentence-transformers (`1_Pooling`), and of extra chat templates.
bool is_side_folder(const std::string& name);

/// The `made` files, and what to carry to `to` with the weights called `set` in the model folder
/// `from`, which may be empty. The `outdated` files are left out, and the `withdrawn` ones count
/// as missing. Throws if a file that loaders need cannot be read.
SideFiles find_side_files(const io::Place& from, std::string_view set, const Path& to,
                          MadeFiles made, const std::vector<std::string>& outdated = {},
                          const std::set<std::string, std::less<>>& withdrawn = {});

/// The files that a model has, or that a view gave it, in a subfolder or else at the top. The names
/// are relative to the model's folder, and sorted.
std::vector<std::string> side_file_names(const Description& model, const Path& subfolder);

std::string read_side_file(const Source& file, const Limits& limits);

/// Writes and commits one of them.
void copy_side_file(const SideFiles& files, const Path& name, const std::shared_ptr<Sink>& sink);

}  // namespace loadstone::formats
