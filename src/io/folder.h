#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/descriptor.h"

// Folders and their entries. Each function throws `Error` on failure, unless it says otherwise.
// An empty folder path means the working directory.

namespace loadstone::io {

struct FolderListing {
  std::vector<std::string> files;  ///< With links to files, and broken links. Sorted.
  std::vector<std::string> folders;
};

FolderListing list_folder(const Path& folder);

/// Nothing if there is no such entry, or it cannot be reached.
std::optional<system::Kind> kind_of(const Path& path,
                                    system::Links links = system::Links::Follow) noexcept;
/// Both follow links.
inline bool is_file(const Path& path) noexcept { return kind_of(path) == system::Kind::File; }
bool is_folder(const Path& path);
bool is_same_folder(const Path& a, const Path& b);
/// True of a broken link too.
bool entry_exists(const Path& path) noexcept;
Path absolute_path(const Path& path);

/// Names a file or a folder, whichever path leads to it. Nothing if there is none.
using FileId = std::optional<std::pair<std::uint64_t, std::uint64_t>>;
FileId file_id(const Path& path, system::Links links = system::Links::Follow);
/// Whether its last change was this long ago, or longer.
bool is_older_than(const system::Status& status, std::chrono::seconds age);

/// Makes `folder` and its missing parents. Appends those that it made to `made`, outermost first.
void make_folders(const Path& folder, std::vector<Path>& made);
/// Throws if something else lies where a folder is to be made.
void require_folder_or_nothing(const Path& path);
/// Puts the folder's entries on the disk, where the file system can.
void sync_folder(const Path& folder);

/// Atomic. A link at `to` is replaced, not followed.
void move_file(const Path& from, const Path& to, bool overwrite);
/// False if the file system has no hard links.
bool try_link(const Path& from, const Path& to);
/// Replaces `link` atomically. False if the file system has no symbolic links.
bool try_symlink(const Path& target, const Path& link);
/// A file that is gone already is no error.
void remove_file(const Path& path);
/// For cleaning up: these do what they can, and report nothing.
inline void discard_tree(const Path& path) noexcept { system::remove_tree(path); }
inline void discard_if_empty(const Path& folder) noexcept { system::remove_folder(folder); }

/// An advisory lock on a file, which it makes. Nothing if someone holds it, and none if it
/// cannot be had at all.
std::optional<Descriptor> try_lock_file(const Path& file);

/// Random letters and digits, for a name that nobody else uses.
std::string unique_suffix();

}  // namespace loadstone::io
