#pragma once

#include <string>
#include <string_view>
#include <vector>

// One input of a fuzzer that stands for a folder. Each file begins with `\n@@@ NAME\n`.

namespace loadstone::fuzz {

struct File {
  std::string name;
  std::string content;
};

inline constexpr std::string_view kFileMark = "\n@@@ ";

/// An input that does not begin with a mark is one file with no name.
inline std::vector<File> unbundle(std::string_view input) {
  if (!input.starts_with(kFileMark)) return {{"", std::string(input)}};
  std::vector<File> files;
  while (input.starts_with(kFileMark)) {
    input.remove_prefix(kFileMark.size());
    const std::string_view entry = input.substr(0, input.find(kFileMark));
    input.remove_prefix(entry.size());
    if (const std::size_t end = entry.find('\n'); end != std::string_view::npos) {
      files.push_back({std::string(entry.substr(0, end)), std::string(entry.substr(end + 1))});
    }
  }
  return files;
}

inline std::string bundle(const std::vector<File>& files) {
  std::string input;
  for (const File& file : files) {
    if (!file.name.empty()) input.append(kFileMark).append(file.name).append("\n");
    input += file.content;
  }
  return input;
}

}  // namespace loadstone::fuzz
