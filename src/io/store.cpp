#include "io/store.h"

#include "core/align.h"
#include "io/file.h"

namespace loadstone::io {
namespace {

class LocalStore final : public Store {
 public:
  std::shared_ptr<Source> open(const Path& path) const override {
    return std::make_shared<File>(path);
  }
  bool exists(const Path& path) const override { return entry_exists(path); }
  bool is_folder(const Path& path) const override { return io::is_folder(path); }
  FolderListing list(const Path& folder) const override { return list_folder(folder); }
  std::string version(const Path& /*path*/, const Source& opened) const override {
    return dynamic_cast<const File&>(opened).version();
  }
  bool is_readable(const Path& path) const override {
    return is_file(path) && system::may_read(path);
  }
  Path absolute(const Path& path) const override { return absolute_path(path); }
  // The disk then fetches all the headers side by side. What fails here is reported at the opening.
  void expect(std::span<const Path> paths) const override {
    constexpr std::size_t kUsualHeaderBytes = 16 * kKiB;
    for (const Path& path : paths) {
      const Descriptor file(path, system::OpenFor::Reading);
      if (file) system::request_range(file.get(), 0, kUsualHeaderBytes);
    }
  }
};

}  // namespace

Place local_place(Path path) { return {std::make_shared<LocalStore>(), std::move(path)}; }

}  // namespace loadstone::io
