#pragma once

#include <string>
#include <string_view>
#include <vector>

// The Hub's lists of files. These functions make no request, and take any bytes. No name that they
// give leads out of its folder.

namespace loadstone::remote {

struct Commit {
  bool has_file(const std::string& file) const;
  /// `prefix` ends in a slash.
  bool has_folder(const std::string& prefix) const;

  std::string hash{};
  std::vector<std::string> files{};  ///< Sorted.
};

bool is_commit_hash(const std::string& text);

/// From the Hub's summary of a revision.
Commit parse_summary(std::string_view place, std::string_view body);
/// Whether a summary may have left files out, as it does for large repositories.
bool may_be_cut_short(const Commit& summary);

/// The files on one page of the tree of a repository or a bucket.
std::vector<std::string> parse_tree_page(std::string_view place, std::string_view body);

}  // namespace loadstone::remote
