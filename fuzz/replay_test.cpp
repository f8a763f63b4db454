// Runs the fuzzers' targets on their seeds and on what they have found, with no libFuzzer.

#include <gtest/gtest.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "bundle.h"
#include "checks.h"
#include "targets.h"

namespace loadstone::fuzz {
namespace replay_test {

/// The contents of the files in a folder below this one, by name.
std::map<std::string, std::string> inputs_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> inputs;
  for (const auto& entry : std::filesystem::directory_iterator(LOADSTONE_FUZZ_FOLDER / folder)) {
    std::ostringstream content;
    content << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    inputs[entry.path().filename().string()] = content.str();
  }
  return inputs;
}

const Target& target_named(std::string_view name) {
  for (const Target& target : targets()) {
    if (target.name == name) return target;
  }
  throw std::out_of_range("there is no target " + std::string(name));
}

TEST(Fuzzing, EverySeedOpens) {
  for (const Target& target : targets()) {
    const auto seeds = inputs_in("seeds" / std::filesystem::path(target.name));
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (const auto& [name, input] : seeds) {
      EXPECT_TRUE(target.run(input)) << target.name << '/' << name;
    }
  }
}

TEST(Fuzzing, DamageToAQuantisedWeightOrItsSettingsGivesAnErrorOrValues) {
  for (const auto& [name, seed] : inputs_in("seeds/schemes")) {
    std::size_t refused = 0;
    for (std::size_t i = 0; i < seed.size(); ++i) {
      // Other bytes are codes and scales, of which any value is valid, or break only the JSON.
      if (std::isdigit(static_cast<unsigned char>(seed[i])) == 0) continue;
      std::string damaged = seed;
      damaged[i] = seed[i] == '0' ? '9' : '0';
      refused += target_named("schemes").run(damaged) ? 0 : 1;
    }
    EXPECT_GT(refused, 0U) << name;
  }
}

TEST(Fuzzing, TheSeedsOfEachFormatReachTheComparisons) {
  std::size_t mapped = 0;
  for (const std::string name : {"safetensors", "npy", "zip", "pickle", "gguf", "onnx"}) {
    comparisons = {};
    for (const auto& seed : inputs_in("seeds/" + name)) target_named(name).run(seed.second);
    EXPECT_GT(comparisons.tensors, 0U) << name;
    EXPECT_GT(comparisons.saved, 0U) << name;
    mapped += comparisons.mapped;
  }
  EXPECT_GT(mapped, 0U);
}

TEST(Fuzzing, NoFindingComesBack) {
  for (const auto& [name, input] : inputs_in("findings")) {
    const Target& target = target_named(name.substr(0, name.find('-')));
    EXPECT_NO_THROW(target.run(input)) << name;
  }
}

// The formats of weights have such a sweep in tests/formats.
TEST(Fuzzing, AnIndexThatIsCutOrAlteredAtAnyByteGivesAnErrorOrACheckpoint) {
  const Target& target = target_named("shard_index");
  std::vector<File> files = unbundle(inputs_in("seeds/shard_index").at("safetensors"));
  std::string& index = files.front().content;
  const std::string whole = index;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    index = whole.substr(0, at);
    EXPECT_FALSE(target.run(bundle(files))) << "cut at byte " << at;
    for (const int flipped : {0x01, 0x40, 0xFF}) {
      index = whole;
      index[at] = static_cast<char>(index[at] ^ flipped);
      EXPECT_NO_THROW(target.run(bundle(files))) << "byte " << at;
    }
  }
}

TEST(Fuzzing, DamageToTheFirstRanksFilesGivesAnErrorOrACheckpoint) {
  const Target& target = target_named("training");
  for (const auto& [name, seed] : inputs_in("seeds/training")) {
    std::vector<File> files = unbundle(seed);
    for (File& file : std::span(files).first(2)) {
      const std::string whole = file.content;
      file.content.pop_back();
      EXPECT_FALSE(target.run(bundle(files))) << name << ": " << file.name << " is cut";
      for (std::size_t at = 0; at < whole.size(); ++at) {
        // Letters are mostly names and padding, of which a few stand for all.
        if (std::isalpha(static_cast<unsigned char>(whole[at])) != 0 && at % 8 != 0) continue;
        file.content = whole;
        file.content[at] = static_cast<char>(whole[at] ^ (at % 2 == 0 ? 0x01 : 0x82));
        EXPECT_NO_THROW(target.run(bundle(files))) << name << ": " << file.name << ", byte " << at;
      }
      file.content = whole;
    }
  }
}

}  // namespace replay_test
}  // namespace loadstone::fuzz
