#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "formats/layout.h"
#include "formats/pytorch/pickle.h"

namespace loadstone::formats::pytorch {

/// What a pickle says of a storage that lies outside it.
struct StorageId {
  std::string key;
  std::string type;  ///< `FloatStorage`.
  DType dtype = DType::Unknown;
  std::uint64_t count = 0;  ///< Of values.
  // In old files, a storage may be a view of a part of another.
  std::uint64_t first = 0;
  std::optional<std::uint64_t> viewed{};
};

/// Nothing unless the value is a reference to a storage.
std::optional<StorageId> storage_id(const pickle::Value& value);

/// A pickle, with the places of all that it refers to.
struct Document {
  const pickle::Value* root = nullptr;
  std::shared_ptr<const Source> source;  ///< Of its `Interval`es.
  bool sequential = false;
  /// Gives the whole of a storage, or nothing if it is missing.
  std::function<std::optional<Layout>(const std::string& key)> find_storage;
};

/// Whether it begins with the legacy form's magic number, in any protocol.
bool starts_as_legacy(std::string_view head);

/// The legacy form, from the reader's position on.
Document read_legacy(const std::shared_ptr<const Source>& source, ByteReader& reader,
                     pickle::Unpickler& unpickler);

}  // namespace loadstone::formats::pytorch
