#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/byte_reader.h"

// Python's pickle, protocols 0 to 5, read into inert data. A call is recorded and never made.

namespace loadstone::formats::pickle {

enum class Kind : std::uint8_t {
  None,
  Bool,        ///< `number`.
  Integer,     ///< `number`.
  Other,       ///< A float, or an integer of more than 64 bits. `text` may spell it.
  Text,        ///< `text`.
  Bytes,       ///< `text`. Python 2's strings too.
  Interval,    ///< Long bytes that have not been read: `size` of them, at `number` in the source.
  Sequence,    ///< A tuple, a list or a set: `items`.
  Dict,        ///< `items` has each key and then its value.
  Global,      ///< `text` is the module, a dot and the name.
  Call,        ///< An object. `items` is indexed by `CallPart`.
  Persistent,  ///< Something that is stored outside the pickle. `items[0]` says what.
};

enum CallPart : std::uint8_t { kCallee, kArguments, kState, kListItems, kDictItems, kCallParts };

/// Small, since a state dict has a dozen for each tensor. Its `Unpickler` owns what it points to.
struct Value {
  Kind kind : 8 = Kind::None;
  std::uint64_t size : 56 = 0;  ///< Of a container, the room for its items.
  std::int64_t number = 0;
  std::string_view text{};
  std::span<Value*> items{};  ///< Never null. They may lead back to this value.

  /// The item, or None if there is no such.
  const Value& operator[](std::size_t index) const;
  bool is_string() const noexcept { return kind == Kind::Text || kind == Kind::Bytes; }
  /// Its name if it is a global, or empty. It is short, so it may be read once for every use.
  std::string_view global() const noexcept;
  /// The name of the global that it is a call of, or empty.
  std::string_view callee() const;
};

/// Owns the values of the pickles that it reads. None owns another, so cycles and depth are free.
class Unpickler {
 public:
  explicit Unpickler(Budget& budget);

  /// Reads one pickle, up to its STOP.
  const Value& read(ByteReader& reader);
  /// Every `Persistent` so far.
  const std::vector<const Value*>& persistents() const noexcept { return persistents_; }

 private:
  friend class Machine;

  Budget& budget_;
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<const Value*> persistents_;
};

}  // namespace loadstone::formats::pickle
