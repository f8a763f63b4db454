#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/folder.h"
#include "loadstone/error.h"
#include "loadstone/io.h"

namespace loadstone::io {

/// Where files are found by their paths: this machine, or a server. Safe to share between threads.
/// A remote path is a URL with no secret in it, so messages may show any path.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual std::shared_ptr<Source> open(const std::filesystem::path& path) const = 0;
  virtual bool exists(const std::filesystem::path& path) const = 0;
  virtual bool is_folder(const std::filesystem::path& path) const = 0;
  virtual FolderListing list(const std::filesystem::path& folder) const = 0;
  /// Differs once the file has changed. `opened` is what `open` gave for the path.
  virtual std::string version(const std::filesystem::path& path, const Source& opened) const = 0;

  /// Of a file that `list` gave. False for a broken link, a pipe, or a file that is not permitted.
  virtual bool is_readable(const std::filesystem::path& /*path*/) const { return true; }
  /// The same as `list`, but it may leave out all except the set of weights called `set`, or if
  /// that is empty, the set that opening would choose. A cache can give this without asking its
  /// server.
  virtual FolderListing list_with_set(const std::filesystem::path& folder,
                                      const std::string& /*set*/) const {
    return list(folder);
  }
  /// A path that holds whatever the working directory becomes.
  virtual std::filesystem::path absolute(const std::filesystem::path& path) const { return path; }
  /// Says that these will be opened, so that their round trips can overlap.
  virtual void expect(std::span<const std::filesystem::path> /*paths*/) const {}
  /// About what has been opened so far.
  virtual std::vector<Warning> warnings() const { return {}; }
};

/// A path, and the store that knows it.
struct Place {
  std::shared_ptr<const Store> store{};
  std::filesystem::path path{};

  bool empty() const noexcept { return path.empty(); }
  Place operator/(const std::filesystem::path& name) const { return {store, path / name}; }
  Place parent() const { return {store, path.parent_path()}; }

  std::shared_ptr<Source> open() const { return store->open(path); }
  bool exists() const { return store->exists(path); }
  bool is_readable() const { return store->is_readable(path); }
  bool is_folder() const { return store->is_folder(path); }
  FolderListing list() const { return store->list(path); }
};

Place local_place(std::filesystem::path path);

/// `https` for `HTTPS://host/file`. Empty for a path that is no URL.
std::string scheme_of(const std::filesystem::path& path);

}  // namespace loadstone::io
