#include "remote/hub/listings.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/names.h"
#include "formats/settings.h"

namespace loadstone::remote {
namespace {

formats::Settings parse_answer(std::string_view place, std::string_view text) {
  return formats::Settings::parse(text, fmt::format("{}: the Hub's answer", place));
}

std::string listed_path(std::string_view place, const formats::Settings& name) {
  return formats::checked_listed_path(place, "the file", name.text().value_or(""));
}

}  // namespace

bool Commit::has_file(const std::string& file) const {
  return std::ranges::binary_search(files, file);
}

bool Commit::has_folder(const std::string& prefix) const {
  const auto next = std::ranges::lower_bound(files, prefix);
  return next != files.end() && next->starts_with(prefix);
}

bool is_commit_hash(const std::string& text) {
  static const RE2 form("[0-9a-f]{40}");
  return RE2::FullMatch(text, form);
}

Commit parse_summary(std::string_view place, std::string_view body) {
  const formats::Settings answer = parse_answer(place, body);
  Commit commit{answer["sha"].text().value_or("")};
  if (!is_commit_hash(commit.hash)) answer["sha"].refuse("not a commit's hash");
  for (const formats::Settings& file : answer["siblings"].items()) {
    commit.files.push_back(listed_path(place, file["rfilename"]));
  }
  std::ranges::sort(commit.files);
  return commit;
}

bool may_be_cut_short(const Commit& summary) {
  constexpr std::size_t kLargeRepository = 1000;
  return summary.files.empty() || summary.files.size() >= kLargeRepository;
}

std::vector<std::string> parse_tree_page(std::string_view place, std::string_view body) {
  // A page is a list, and `Settings` begins with an object.
  const formats::Settings page =
      parse_answer(place, fmt::format(R"({{"tree": {}}})", body))["tree"];
  if (!page.is_list()) page.refuse("not a list");
  std::vector<std::string> files;
  for (const formats::Settings& entry : page.items()) {
    if (entry["type"].text() == "file") files.push_back(listed_path(place, entry["path"]));
  }
  return files;
}

}  // namespace loadstone::remote
