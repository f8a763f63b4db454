#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "loadstone/loadstone.h"
#include "support/files.h"

namespace loadstone::test {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;
using Tree = std::set<std::string>;
/// Tensors' names and bytes.
using Model = std::map<std::string, std::string>;

inline constexpr const char* kSingle = "model.safetensors";
inline constexpr const char* kIndex = "model.safetensors.index.json";

inline std::string shard(int number, int count, std::string_view stem = "model") {
  return fmt::format("{}-{:05}-of-{:05}.safetensors", stem, number, count);
}

/// One field of a safetensors header.
inline std::string entry(std::string_view name, std::string_view dtype, std::string_view shape,
                         std::uint64_t begin, std::uint64_t end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype,
                     shape, begin, end);
}

/// A safetensors file of U8 vectors, with `metadata` as JSON if it is given.
inline std::string file_of(const Model& model, const std::string& metadata = "") {
  std::string fields = metadata.empty() ? "" : R"("__metadata__":)" + metadata;
  std::string data;
  for (const auto& [name, bytes] : model) {
    if (!fields.empty()) fields += ',';
    fields += entry(name, "U8", fmt::format("[{}]", bytes.size()), data.size(),
                    data.size() + bytes.size());
    data += bytes;
  }
  return safetensors_file("{" + fields + "}", data);
}

/// From pairs of a tensor's name and its shard's.
inline std::string index_of(const std::vector<std::pair<std::string, std::string>>& weight_map) {
  std::string fields;
  for (const auto& [name, file] : weight_map) {
    fields += fmt::format(R"({}"{}":"{}")", fields.empty() ? "" : ",", name, file);
  }
  return R"({"metadata":{"total_size":0},"weight_map":{)" + fields + "}}";
}

inline Tensor tensor_of(DType dtype, Shape shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return Tensor::wrap(Buffer(owner->data(), owner->size(), owner), dtype, std::move(shape));
}

/// As U8 vectors.
inline TensorMap tensors_of(const Model& model) {
  TensorMap tensors;
  for (const auto& [name, bytes] : model) {
    tensors[name] = tensor_of(DType::U8, {std::ssize(bytes)}, bytes);
  }
  return tensors;
}

inline std::string to_text(std::span<const std::byte> bytes) {
  return bytes.empty() ? ""
                       : std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

inline Model model_of(const TensorMap& tensors) {
  Model model;
  for (const auto& [name, tensor] : tensors) model[name] = to_text({tensor.data(), tensor.bytes()});
  return model;
}

inline Model loaded(const Input& input) { return model_of(load(input, {.threads = 1})); }

/// Expects one warning, with this code, whose message holds each of `parts`.
inline void expect_warning(const Checkpoint& checkpoint, WarningCode code, const Names& parts) {
  const std::vector<Warning> warnings = checkpoint.warnings();
  ASSERT_EQ(warnings.size(), 1U) << parts.front();
  EXPECT_TRUE(warnings[0].code == code) << warnings[0].message;
  for (const std::string& part : parts) EXPECT_THAT(warnings[0].message, testing::HasSubstr(part));
}

/// A test with a folder of its own.
class InFolder : public testing::Test {
 protected:
  fs::path put(const fs::path& name, std::string_view bytes) const {
    return write_file(folder / name, bytes);
  }
  Tree tree() const { return list_tree(folder.path()); }

  const TempFolder folder;
};

}  // namespace loadstone::test
