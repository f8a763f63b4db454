#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "io/path.h"
#include "remote/hub/blob_writer.h"

namespace loadstone::remote {

/// A folder of the user's that a pull fills with ordinary files. Files are named by their paths in
/// the repository. Safe to share between threads.
class PlainFolder {
 public:
  explicit PlainFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const noexcept { return path_; }

  /// Whether the file, or what a link of its name leads to, has this hash. A match is remembered.
  bool has_content(const std::string& file, const std::string& hash) const;
  /// False if the file is there as it should be. Throws if writing it would destroy other content.
  bool lacks(const std::string& file, const std::string& hash) const;
  BlobTarget target_for(const std::string& file, const std::string& hash) const;
  /// Removes what pulls that were cut short have left beside these files, for any commit.
  void discard_abandoned_beside(const std::set<std::string>& files) const;

 private:
  const Path path_;
  mutable std::mutex mutex_;
  mutable std::set<std::pair<std::string, std::string>> matches_;
};

}  // namespace loadstone::remote
