#include "io/store.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include "core/align.h"
#include "core/strings.h"
#include "io/file.h"

namespace loadstone::io {
namespace {

namespace fs = std::filesystem;

class LocalStore final : public Store {
 public:
  std::shared_ptr<Source> open(const fs::path& path) const override {
    return std::make_shared<File>(path);
  }
  bool exists(const fs::path& path) const override { return entry_exists(path); }
  bool is_folder(const fs::path& path) const override { return io::is_folder(path); }
  FolderListing list(const fs::path& folder) const override { return list_folder(folder); }
  std::string version(const fs::path& /*path*/, const Source& opened) const override {
    return dynamic_cast<const File&>(opened).version();
  }
  bool is_readable(const fs::path& path) const override {
    std::error_code broken;
    return fs::is_regular_file(path, broken) &&
           faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) == 0;
  }
  fs::path absolute(const fs::path& path) const override { return absolute_path(path); }
  // The disk then fetches all the headers side by side. What fails here is reported at the opening.
  void expect(std::span<const fs::path> paths) const override {
    constexpr off_t kUsualHeaderBytes = 16 * kKiB;
    for (const fs::path& path : paths) {
      const Descriptor file = Descriptor::open(path, O_RDONLY | O_NONBLOCK);
      if (file) posix_fadvise(file.get(), 0, kUsualHeaderBytes, POSIX_FADV_WILLNEED);
    }
  }
};

}  // namespace

Place local_place(fs::path path) { return {std::make_shared<LocalStore>(), std::move(path)}; }

std::string scheme_of(const fs::path& path) {
  if (path.native().find("://") == std::string::npos) return {};
  static const RE2 start("^([A-Za-z][A-Za-z0-9+]+)://", RE2::Latin1);
  std::string scheme;
  RE2::PartialMatch(path.native(), start, &scheme);
  return to_lower(scheme);
}

}  // namespace loadstone::io
