#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/convert.h"
#include "loadstone/diff.h"
#include "loadstone/options.h"
#include "loadstone/verify.h"

// One struct of parsed arguments and one `run` for each command. `run` returns the exit status, or
// throws: `ErrorCode::InvalidArgument` for wrong usage, anything else for a failure.

namespace loadstone::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;
// `diff` follows diff(1).
inline constexpr int kDifferent = 1;
inline constexpr int kTrouble = 2;

struct Inspect {
  std::string source;
  OpenOptions open;
  bool json = false;
  bool hash = false;
  bool stats = false;
  bool all = false;
  std::vector<std::string> include;
  std::optional<std::filesystem::path> html;
};

struct Load {
  std::string source;
  OpenOptions open;
  LoadOptions load;
};

struct Print {
  std::string source;
  OpenOptions open;
  std::string name;
  std::string slice;
  bool all = false;
};

struct Verify {
  std::string source;
  VerifyOptions options;
};

struct Diff {
  std::string a;
  std::string b;
  DiffOptions options;
  bool json = false;
};

struct Convert {
  std::string source;
  std::string destination;
  ConvertOptions options;
};

struct Average {
  std::vector<std::string> sources;
  std::vector<double> weights;
  std::string destination;
  ConvertOptions options;
};

struct Pull {
  std::string source;
  std::string directory;
  std::vector<std::string> include;
  unsigned threads = 0;
};

struct Architectures {
  bool json = false;
};

int run(const Inspect& command);
int run(const Load& command);
int run(const Print& command);
int run(const Verify& command);
int run(const Diff& command);
int run(const Convert& command);
int run(const Average& command);
int run(const Pull& command);
int run(const Architectures& command);

}  // namespace loadstone::cli
