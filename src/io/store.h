#pragma once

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

  virtual std::shared_ptr<Source> open(const Path& path) const = 0;
  virtual bool exists(const Path& path) const = 0;
  virtual bool is_folder(const Path& path) const = 0;
  virtual FolderListing list(const Path& folder) const = 0;
  /// Differs once the file has changed. `opened` is what `open` gave for the path.
  virtual std::string version(const Path& path, const Source& opened) const = 0;

  /// Of a file that `list` gave. False for a broken link, a pipe, or a file that is not permitted.
  virtual bool is_readable(const Path& /*path*/) const { return true; }
  /// The same as `list`, but it may leave out all except the set of weights called `set`, or if
  /// that is empty, the set that opening would choose. A cache can give this without asking its
  /// server.
  virtual FolderListing list_with_set(const Path& folder, const std::string& /*set*/) const {
    return list(folder);
  }
  /// A path that holds whatever the working directory becomes.
  virtual Path absolute(const Path& path) const { return path; }
  /// Says that these will be opened, so that their round trips can overlap.
  virtual void expect(std::span<const Path> /*paths*/) const {}
  /// About what has been opened so far.
  virtual std::vector<Warning> warnings() const { return {}; }
};

/// A path, and the store that knows it.
struct Place {
  std::shared_ptr<const Store> store{};
  Path path{};

  bool empty() const noexcept { return path.empty(); }
  Place operator/(const Path& name) const { return {store, path / name}; }
  Place parent() const { return {store, path.parent_path()}; }

  std::shared_ptr<Source> open() const { return store->open(path); }
  bool exists() const { return store->exists(path); }
  bool is_readable() const { return store->is_readable(path); }
  bool is_folder() const { return store->is_folder(path); }
  FolderListing list() const { return store->list(path); }
};

Place local_place(Path path);

}  // namespace loadstone::io
