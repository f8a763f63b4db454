#include "formats/pytorch/document.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "formats/pytorch/pytorch.h"

namespace loadstone::formats::pytorch {
namespace {

using pickle::Kind;
using pickle::Value;

std::optional<StorageId> untyped_id(const Value& id) {
  constexpr std::size_t kLongest = 256;  // Any number of references may share one text.
  if (id.text.size() > kLongest || id[2].text.size() > kLongest) return {};
  StorageId storage;
  if (id.kind == Kind::Text) {  // Protocol 0 can only store the tuple's `repr`.
    static const RE2 repr(
        R"(\('storage', <class '([\w.]+)'>, '(\w+)', '[^']*', (\d+)(?:, None)?\))");
    if (!RE2::FullMatch(std::string(id.text), repr, &storage.type, &storage.key, &storage.count))
      return {};
    return storage;
  }
  if (id[0].text != "storage" || id[4].kind != Kind::Integer || id[4].number < 0) return {};
  storage.key = id[2].is_string() ? std::string(id[2].text) : std::to_string(id[2].number);
  storage.type = id[1].global();
  storage.count = id[4].number;
  if (id[5].kind == Kind::Sequence) {
    storage.first = id[5][1].number;
    storage.viewed = id[5][2].number;
  }
  return storage;
}

}  // namespace

std::optional<StorageId> storage_id(const Value& value) {
  if (value.kind != Kind::Persistent) return std::nullopt;
  std::optional<StorageId> storage = untyped_id(value[0]);
  if (!storage) return std::nullopt;
  storage->type.erase(0, storage->type.rfind('.') + 1);
  const auto known = std::ranges::find(kStorageTypes, storage->type, &StorageType::name);
  if (known != kStorageTypes.end()) storage->dtype = known->dtype;
  return storage;
}

bool starts_as_legacy(std::string_view head) {
  constexpr std::string_view kBinary = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return head.starts_with("L119547037146038801333356L") ||
         (head.starts_with('\x80') && head.substr(0, 32).find(kBinary) != std::string_view::npos);
}

// Five pickles: the magic number, a version, the system's sizes, the object and the storages' keys.
// Then each storage's count and values, always little-endian.
Document read_legacy(const std::shared_ptr<const Source>& source, ByteReader& reader,
                     pickle::Unpickler& unpickler) {
  for (int skipped = 0; skipped < 3; ++skipped) unpickler.read(reader);
  const std::size_t earlier = unpickler.persistents().size();
  const Value& root = unpickler.read(reader);
  std::map<std::string, StorageId> ids;
  for (const Value* reference : std::span(unpickler.persistents()).subspan(earlier)) {
    if (const std::optional<StorageId> id = storage_id(*reference)) ids.emplace(id->key, *id);
  }

  const auto storages = std::make_shared<std::map<std::string, Layout>>();
  for (const Value* key : unpickler.read(reader).items) {
    const auto id =
        ids.find(key->is_string() ? std::string(key->text) : std::to_string(key->number));
    if (id == ids.end() || id->second.dtype == DType::Unknown) {
      fail(ErrorCode::Malformed, "{}: the storage {} is of no known type, so its end is unknown",
           source->name(), in_quotes(key->text));
    }
    const auto count = reader.number<std::uint64_t>();
    if (count != id->second.count) {
      fail(ErrorCode::Malformed, "{}: damaged: the storage {} has {} values, and should have {}",
           source->name(), in_quotes(id->first), grouped(count), grouped(id->second.count));
    }
    const std::uint64_t width = dtype_info(id->second.dtype).block_bytes;
    reader.require(count, width);
    (*storages)[id->first] = {.source = source, .offset = reader.position(), .room = count * width};
    reader.skip(count * width);
  }
  return {&root, source, false, [storages](const std::string& key) {
            const auto found = storages->find(key);
            return found == storages->end() ? std::nullopt : std::optional(found->second);
          }};
}

}  // namespace loadstone::formats::pytorch
