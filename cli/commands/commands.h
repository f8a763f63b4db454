#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/checkpoint.h"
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
};

struct Convert {
  std::string source;
  OpenOptions open;
  std::string destination;
  std::optional<std::string> root;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::optional<std::string> lora;
  bool plain = false;
  bool dequantize = false;
  std::optional<DType> dtype;
  std::optional<std::string> quantize;
  std::int64_t group_size = 0;
  std::vector<std::string> keep;
  std::vector<RenameRule> rename;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> drop_metadata;
  std::string destination_format;
  std::uint64_t max_shard_size = 0;
  bool compress = false;
  bool dry_run = false;
  bool force = false;
  bool no_sync = false;
};

struct Pull {
  std::string source;
  std::vector<std::string> include;
};

int run(const Inspect& command);
int run(const Load& command);
int run(const Print& command);
int run(const Verify& command);
int run(const Diff& command);
int run(const Convert& command);
int run(const Pull& command);

}  // namespace loadstone::cli
