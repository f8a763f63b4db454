// Changes one file of an input, and keeps enough of its structure to get past the first checks.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>

#include "bundle.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace loadstone::fuzz {
namespace {

using Json = nlohmann::json;
using Random = std::minstd_rand;

void mutate_bytes(std::string& bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
}

void collect_values(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& child : value) collect_values(child, values);
}

void mutate_value(Json& root, Random& random) {
  static const Json awkward = Json::parse(R"([
    null, true, false, "", [], {}, [0], 0, 1, 2, 3, 4, 8, 32, 64, -1, 0.5, -0.0, 1e308, 1e-320, 65536,
    1048576, 2147483647, 2147483648, 4294967296, 4611686018427387904, 9223372036854775807,
    -9223372036854775808, 18446744073709551615, "..", "\u0000", "F4", "U32", "F8_E4M3", "Q4_0"])");
  std::vector<Json*> values;
  collect_values(root, values);
  const auto any = [&]() -> Json& { return *values[random() % values.size()]; };
  Json& value = any();
  const Json other = random() % 3 == 0 ? any() : awkward[random() % awkward.size()];
  if (value.is_string() && random() % 2 == 0) {
    mutate_bytes(value.get_ref<std::string&>());
  } else if (value.is_array() && random() % 2 == 0) {
    value.push_back(other);
  } else if (value.is_structured() && !value.empty() && random() % 8 != 0) {
    const auto child = std::next(value.begin(), static_cast<int>(random() % value.size()));
    if (value.is_array() || random() % 2 == 0) {
      value.erase(child);
    } else {
      std::string key = child.key();
      mutate_bytes(key);
      value[key] = Json(*child);
    }
  } else {
    value = other;
  }
}

void mutate_text(std::string& text, Random& random) {
  const bool is_shallow = std::ranges::count(text, '[') + std::ranges::count(text, '{') < 1000;
  Json root = is_shallow && random() % 4 != 0 ? Json::parse(text, nullptr, false) : Json();
  if (!root.is_object()) return mutate_bytes(text);
  mutate_value(root, random);
  text = root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// A safetensors header is changed as text, and keeps a true length.
void mutate_file(std::string& file, Random& random) {
  std::uint64_t length = 0;
  if (file.size() > 8 && file[8] == '{') std::memcpy(&length, file.data(), 8);
  if (length == 0 || length > file.size() - 8 || random() % 8 == 0)
    return mutate_text(file, random);
  std::string header = file.substr(8, length);
  mutate_text(header, random);
  file.replace(8, length, header);
  length = header.size();
  std::memcpy(file.data(), &length, 8);
}

}  // namespace
}  // namespace loadstone::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  using namespace loadstone::fuzz;
  Random random(seed);
  std::vector<File> files = unbundle({reinterpret_cast<const char*>(data), size});
  if (files.empty()) return LLVMFuzzerMutate(data, size, room);
  // A bundle's first file is the one that its target is about.
  File& file = files[random() % 3 != 0 ? 0 : random() % files.size()];
  mutate_file(!file.name.empty() && random() % 64 == 0 ? file.name : file.content, random);
  return bundle(files).copy(reinterpret_cast<char*>(data), room);
}
