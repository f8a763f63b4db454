#include "remote/hub/partial_files.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>

#include "io/folder.h"

namespace loadstone::remote {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPartialEnding = ".incomplete";
constexpr const char* kAbandonedEnding = ".abandoned.incomplete";
constexpr std::chrono::minutes kLongestSilence(30);

}  // namespace

fs::path new_partial_name(const fs::path& stem) {
  return fmt::format("{}.{}{}", stem.native(), io::unique_suffix(), kPartialEnding);
}

std::vector<PartialFile> find_partial_files(const fs::path& stem) {
  static const RE2 huggingface_hubs(R"([0-9a-f]+\.[0-9a-f]{8}\.incomplete)");
  std::vector<PartialFile> found;
  for (const std::string& name : io::list_folder(stem.parent_path()).files) {
    if (!name.starts_with(stem.filename().native()) || !name.ends_with(kPartialEnding)) continue;
    const fs::path path = stem.parent_path() / name;
    std::error_code gone;
    const std::uint64_t size = fs::file_size(path, gone);
    if (gone) continue;
    const fs::file_time_type written = fs::last_write_time(path, gone);
    if (gone) continue;
    const bool is_silent = written < fs::file_time_type::clock::now() - kLongestSilence;
    found.push_back({path, size, is_silent || name.ends_with(kAbandonedEnding),
                     RE2::FullMatch(name, huggingface_hubs)});
  }
  std::ranges::sort(found, std::greater(), &PartialFile::size);
  return found;
}

void abandon_partial_file(const fs::path& path) noexcept {
  try {
    fs::rename(path, fs::path(path).replace_extension(kAbandonedEnding));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next download copies it.
  }
}

bool take_over_partial_file(const fs::path& abandoned, const fs::path& own) {
  std::error_code failure;
  // The new date comes first, so that the file never looks abandoned under its new name.
  fs::last_write_time(abandoned, fs::file_time_type::clock::now(), failure);
  if (!failure) fs::rename(abandoned, own, failure);
  return !failure;
}

void discard_partial_files(const fs::path& stem) {
  for (const PartialFile& file : find_partial_files(stem)) {
    if (file.is_abandoned || !file.is_foreign) io::discard_tree(file.path);
  }
}

}  // namespace loadstone::remote
