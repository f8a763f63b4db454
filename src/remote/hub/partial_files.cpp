#include "remote/hub/partial_files.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>

#include "io/folder.h"

namespace loadstone::remote {
namespace {

constexpr const char* kPartialEnding = ".incomplete";
constexpr const char* kAbandonedEnding = ".abandoned.incomplete";
constexpr std::chrono::minutes kLongestSilence(30);

}  // namespace

Path new_partial_name(const Path& stem) {
  return fmt::format("{}.{}{}", stem.text(), io::unique_suffix(), kPartialEnding);
}

std::vector<PartialFile> find_partial_files(const Path& stem) {
  static const RE2 huggingface_hubs(R"([0-9a-f]+\.[0-9a-f]{8}\.incomplete)");
  std::vector<PartialFile> found;
  for (const std::string& name : io::list_folder(stem.parent_path()).files) {
    if (!name.starts_with(stem.filename()) || !name.ends_with(kPartialEnding)) continue;
    const Path path = stem.parent_path() / name;
    const std::optional<io::system::Status> status = io::system::status_of(path);
    if (!status) continue;
    const bool is_silent = io::is_older_than(*status, kLongestSilence);
    found.push_back({path, status->size, is_silent || name.ends_with(kAbandonedEnding),
                     RE2::FullMatch(name, huggingface_hubs)});
  }
  std::ranges::sort(found, std::greater(), &PartialFile::size);
  return found;
}

void abandon_partial_file(const Path& path) noexcept {
  try {
    io::system::rename(path, path.parent_path() / (path.stem() + kAbandonedEnding));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next download copies it.
  }
}

bool take_over_partial_file(const Path& abandoned, const Path& own) {
  // The new date comes first, so that the file never looks abandoned under its new name.
  return io::system::touch(abandoned) && io::system::rename(abandoned, own);
}

void discard_partial_files(const Path& stem) {
  for (const PartialFile& file : find_partial_files(stem)) {
    if (file.is_abandoned || !file.is_foreign) io::discard_tree(file.path);
  }
}

}  // namespace loadstone::remote
