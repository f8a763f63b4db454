#include "io/path.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/strings.h"
#include "io/system/system.h"
#include "loadstone/utf8.h"

namespace loadstone {

Path::Path(std::string text) : text_(std::move(text)) {
  if (text_.find('\\') != std::string::npos && scheme().empty()) io::system::turn_slashes(text_);
}

Path::Path(const std::filesystem::path& path) : Path(detail::to_utf8(path)) {}

Path Path::verbatim(std::string text) {
  Path path;
  path.text_ = std::move(text);
  return path;
}

std::filesystem::path Path::to_standard() const { return detail::path_from_utf8(text_); }

std::vector<std::filesystem::path> to_standard(const std::vector<Path>& paths) {
  std::vector<std::filesystem::path> standard(paths.size());
  std::ranges::transform(paths, standard.begin(), &Path::to_standard);
  return standard;
}

// A scheme has two letters or more, so a drive is none.
std::string Path::scheme() const {
  if (text_.find("://") == std::string::npos) return {};
  static const RE2 start("^([A-Za-z][A-Za-z0-9+]+)://", RE2::Latin1);
  std::string scheme;
  RE2::PartialMatch(text_, start, &scheme);
  return to_lower(scheme);
}

std::size_t Path::root_length() const noexcept { return io::system::root_length(text_); }

std::size_t Path::filename_start() const noexcept {
  return std::max(text_.rfind('/') + 1, root_length());
}

std::vector<std::string_view> Path::names() const {
  std::vector<std::string_view> names =
      split_at(std::string_view(text_).substr(root_length()), "/");
  std::erase(names, "");
  return names;
}

std::string Path::extension() const {
  const std::string name = filename();
  const std::size_t dot = name.rfind('.');
  return dot == 0 || dot == std::string::npos || name == ".." ? "" : name.substr(dot);
}

std::string Path::stem() const {
  const std::string name = filename();
  return name.substr(0, name.size() - extension().size());
}

Path Path::parent_path() const {
  std::size_t end = filename_start();
  for (const std::size_t root = root_length(); end > root && text_[end - 1] == '/';) --end;
  return verbatim(text_.substr(0, end));
}

Path Path::lexically_normal() const {
  std::vector<std::string_view> kept;
  for (const std::string_view name : names()) {
    if (name == ".." && !kept.empty() && kept.back() != "..") {
      kept.pop_back();
    } else if (name != "." && !(name == ".." && has_root())) {
      kept.push_back(name);
    }
  }
  std::string normal = text_.substr(0, root_length());
  if (normal.find_first_not_of('/') == std::string::npos) normal = normal.substr(0, 1);
  for (const std::string_view name : kept) normal.append(name) += '/';
  const std::string last = filename();
  const bool names_folder = last.empty() || last == "." || last == "..";
  if (!kept.empty() && (!names_folder || kept.back() == "..")) normal.pop_back();
  return verbatim(normal.empty() && !empty() ? "." : normal);
}

Path Path::lexically_relative(const Path& base) const {
  const std::vector<std::string_view> to = names();
  const std::vector<std::string_view> from = base.names();
  auto [down, up] = std::ranges::mismatch(to, from);
  Path way;
  for (; up != from.end(); ++up) way = way / "..";
  for (; down != to.end(); ++down) way = way / verbatim(std::string(*down));
  return way.empty() ? "." : way;
}

Path operator/(const Path& folder, const Path& name) {
  if (name.has_root() && folder.scheme().empty()) return name;
  // `C:` is a drive's working directory, which a slash would turn into its root.
  const bool is_joined = folder.empty() || folder.text_.ends_with('/') ||
                         (folder.text_.ends_with(':') && !folder.has_filename());
  return Path::verbatim(folder.text_ + (is_joined ? "" : "/") + name.text_);
}

std::strong_ordering operator<=>(const Path& a, const Path& b) noexcept {
  // The end of a name sorts before every character, and the end of the path before that.
  const auto next = [](const std::string& text, std::size_t& at) -> int {
    if (at == text.size()) return -2;
    if (text[at] != '/') return static_cast<unsigned char>(text[at++]);
    at = std::min(text.find_first_not_of('/', at), text.size());
    return -1;
  };
  for (std::size_t in_a = 0, in_b = 0;;) {
    const int of_a = next(a.text_, in_a);
    const int of_b = next(b.text_, in_b);
    if (of_a != of_b || of_a == -2) return of_a <=> of_b;
  }
}

}  // namespace loadstone
