#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "formats/format.h"
#include "formats/protobuf.h"

namespace loadstone::formats::onnx {

using protobuf::Message;

/// A `TensorProto`, as far as it has been read.
struct Proto {
  TensorInfo info{};
  std::uint64_t type = 0;
  std::optional<Layout> in_place{};  ///< Little-endian values in one piece.
  std::string gathered{};            ///< Floats that came in several pieces.
  std::vector<std::uint64_t> integers{};
  std::map<std::string, std::string> external{};
  bool is_external = false;
  /// If it is no numeric tensor, what it is: `a text tensor`.
  std::string other{};
};

inline constexpr std::uint64_t kFloatType = 1;
inline constexpr std::uint64_t kInt64Type = 7;

/// Reads tensors, and finds their bytes.
class TensorReader {
 public:
  TensorReader(const ParseInput& input, Budget& budget, Header& header)
      : input_(input), budget_(budget), header_(header) {}

  Proto read(Message message);
  /// These add the values in the message's present field.
  void add_fixed(const Message& message, Proto& proto);
  void add_integers(const Message& message, Proto& proto);
  /// Gives `proto.info` its dtype, and lets go of the values that it held.
  Layout locate(Proto& proto);

 private:
  Layout locate_external(const Proto& proto);

  const ParseInput& input_;
  Budget& budget_;
  Header& header_;
  std::map<std::string, std::shared_ptr<const Source>> files_;
};

/// A `StringStringEntryProto`.
std::pair<std::string, std::string> read_entry(Message message);

}  // namespace loadstone::formats::onnx
