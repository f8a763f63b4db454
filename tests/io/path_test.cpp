#include "io/path.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "support/system.h"

namespace loadstone::test {
namespace path_test {

/// Every path of up to four of these parts.
std::vector<std::string> small_paths() {
  std::vector<std::string> paths{""};
  for (std::size_t begin = 0, length = 0; length < 4; ++length) {
    const std::size_t end = paths.size();
    for (; begin < end; ++begin) {
      for (const char* part : {"a", "/", ".", "..", "b.x"}) paths.push_back(paths[begin] + part);
    }
  }
  // What two slashes at the start mean is each system's own choice.
  std::erase_if(paths, [](const std::string& path) { return path.starts_with("//"); });
  return paths;
}

TEST(Paths, AreTakenApartAsTheStandardLibraryDoes) {
  for (const std::string& text : small_paths()) {
    const Path ours(text);
    const std::filesystem::path theirs(text);
    EXPECT_EQ(ours.filename(), theirs.filename().string()) << text;
    EXPECT_EQ(ours.stem(), theirs.stem().string()) << text;
    EXPECT_EQ(ours.extension(), theirs.extension().string()) << text;
    EXPECT_EQ(ours.has_parent_path(), theirs.has_parent_path()) << text;
    EXPECT_EQ(ours.parent_path(), Path(theirs.parent_path())) << text;
    EXPECT_EQ(ours.lexically_normal().text(), Path(theirs.lexically_normal()).text()) << text;
    EXPECT_EQ((ours / "c").text(), Path(theirs / "c").text()) << text;
    EXPECT_EQ((Path("c") / ours).text(), Path("c" / theirs).text()) << text;
  }
}

TEST(Paths, SortNameByName) {
  EXPECT_LT(Path("a/b"), Path("a-b"));
  EXPECT_LT(Path("a"), Path("a/"));
  EXPECT_EQ(Path("a//b"), Path("a/b"));
  EXPECT_EQ(Path("/m/blobs/1").lexically_relative("/m/snapshots/c").text(), "../../blobs/1");
  EXPECT_EQ(Path("/m").lexically_relative("/m").text(), ".");
}

TEST(Paths, LeaveAUrlAsItIs) {
  const Path url(R"(HTTPS://host//a\b/é.bin)");
  EXPECT_EQ(url.scheme(), "https");
  EXPECT_EQ(Path(url.to_standard()).text(), url.text());
  EXPECT_EQ((url.parent_path() / "c").text(), R"(HTTPS://host//a\b/c)");
  EXPECT_EQ(Path("c://folder").scheme(), "");
}

TEST(Paths, KnowDrivesSharesAndBackslashesOnlyOnWindows) {
  if (is_unix()) {
    EXPECT_EQ(Path(R"(C:\a\b)").filename(), R"(C:\a\b)");
    EXPECT_EQ(Path(Path("\xFF/a").to_standard()).text(), "\xFF/a");
    return;
  }
  EXPECT_EQ(Path(R"(C:\a\b)").parent_path().text(), "C:/a");
  EXPECT_EQ(Path("C:/a").parent_path().parent_path().text(), "C:/");
  EXPECT_EQ((Path("C:a").parent_path() / "b").text(), "C:b");
  EXPECT_EQ(Path(R"(\\server\share\a)").parent_path().parent_path().text(), "//server/share/");
  EXPECT_EQ(Path(R"(\\server\share\..\a)").lexically_normal().text(), "//server/share/a");
  EXPECT_EQ((Path("a") / "D:/b").text(), "D:/b");
}

}  // namespace path_test
}  // namespace loadstone::test
