#pragma once

#include <cstdint>
#include <filesystem>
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

FolderListing list_folder(const std::filesystem::path& folder);

/// Follows links.
bool is_folder(const std::filesystem::path& path) noexcept;
bool is_same_folder(const std::filesystem::path& a, const std::filesystem::path& b);
/// True of a broken link too.
bool entry_exists(const std::filesystem::path& path) noexcept;
std::filesystem::path absolute_path(const std::filesystem::path& path);

/// Names a file or a folder, whichever path or link leads to it. Nothing if there is none.
std::optional<std::pair<std::uint64_t, std::uint64_t>> file_id(const std::filesystem::path& path);

/// Makes `folder` and its missing parents. Appends those that it made to `made`, outermost first.
void make_folders(const std::filesystem::path& folder, std::vector<std::filesystem::path>& made);
/// Throws if something else lies where a folder is to be made.
void require_folder_or_nothing(const std::filesystem::path& path);
/// Puts the folder's entries on the disk, where the file system can.
void sync_folder(const std::filesystem::path& folder);

/// Atomic. A link at `to` is replaced, not followed.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to, bool overwrite);
/// False if the file system has no hard links.
bool try_link(const std::filesystem::path& from, const std::filesystem::path& to);
/// Replaces `link` atomically. False if the file system has no symbolic links.
bool try_symlink(const std::filesystem::path& target, const std::filesystem::path& link);
/// A file that is gone already is no error.
void remove_file(const std::filesystem::path& path);
/// For cleaning up: these do what they can, and report nothing.
void discard_tree(const std::filesystem::path& path) noexcept;
void discard_if_empty(const std::filesystem::path& folder) noexcept;

/// An advisory lock on a file, which it makes. Nothing if someone holds it.
std::optional<Descriptor> try_lock_file(const std::filesystem::path& file);

/// Random letters and digits, for a name that nobody else uses.
std::string unique_suffix();

}  // namespace loadstone::io
