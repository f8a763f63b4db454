#pragma once

#include <compare>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace loadstone {

/// Where a file is, as UTF-8 text with `/` between its names on every system. On Linux any other
/// bytes pass through as well.
///
/// The address of a file on a server is such text too. No rule of this machine applies to it, and
/// it never reaches `std::filesystem`, which on Windows would re-encode it and turn its slashes.
/// The methods mean what those of `std::filesystem::path` do, and none of them touches a disk.
class Path {
 public:
  Path() = default;
  Path(std::string text);
  Path(std::string_view text) : Path(std::string(text)) {}
  Path(const char* text) : Path(std::string(text)) {}
  /// For what the public interface takes.
  Path(const std::filesystem::path& path);
  /// For what the public interface returns.
  std::filesystem::path to_standard() const;

  const std::string& text() const noexcept { return text_; }
  operator const std::string&() const noexcept { return text_; }
  const char* c_str() const noexcept { return text_.c_str(); }
  bool empty() const noexcept { return text_.empty(); }

  /// `https` for `HTTPS://host/file`. Empty for a path of this machine.
  std::string scheme() const;
  /// Whether it begins with a slash, a drive or a share.
  bool has_root() const noexcept { return root_length() != 0; }
  /// What lies between the slashes, after the root.
  std::vector<std::string_view> names() const;

  std::string filename() const { return text_.substr(filename_start()); }
  bool has_filename() const noexcept { return filename_start() != text_.size(); }
  std::string stem() const;
  std::string extension() const;
  Path parent_path() const;
  bool has_parent_path() const noexcept { return filename_start() != 0; }
  Path lexically_normal() const;
  /// Both must be normal.
  Path lexically_relative(const Path& base) const;

  /// A `name` that has a root replaces the folder.
  friend Path operator/(const Path& folder, const Path& name);
  /// Name by name, so repeated slashes count as one.
  friend std::strong_ordering operator<=>(const Path& a, const Path& b) noexcept;
  friend bool operator==(const Path& a, const Path& b) noexcept { return std::is_eq(a <=> b); }

 private:
  static Path verbatim(std::string text);
  std::size_t root_length() const noexcept;
  std::size_t filename_start() const noexcept;

  std::string text_;
};

std::vector<std::filesystem::path> to_standard(const std::vector<Path>& paths);

}  // namespace loadstone
