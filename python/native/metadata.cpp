// Metadata to and from Python, with the types of its numbers kept.

#include <algorithm>
#include <type_traits>

#include "binding.h"

namespace loadstone::python {
namespace {

using List = MetadataValue::List;

/// Calls `use` with a zero of each type of number that metadata can hold, booleans included.
template <class Use, class... Types>
void for_each_number(const Use& use, std::type_identity<std::variant<Types...>> /*types*/) {
  const auto visit = [&]<class T>(std::type_identity<T> /*type*/) {
    if constexpr (std::is_arithmetic_v<T>) use(T{});
  };
  (visit(std::type_identity<Types>()), ...);
}

constexpr std::type_identity<MetadataValue::Variant> kValueTypes;

/// The tensor is a scalar or has one axis. Floats narrower than F32 widen to it.
MetadataValue from_tensor(const std::string& key, const Tensor& tensor) {
  const bool widens =
      dtype_info(tensor.dtype()).kind == DTypeKind::Float && tensor.dtype() != DType::F64;
  std::optional<MetadataValue> result;
  for_each_number(
      [&]<class T>(T zero) {
        if (dtype_of<T> != (widens ? DType::F32 : tensor.dtype())) return;
        List items;
        for (const T number : tensor.values<T>()) items.emplace_back(number);
        if (items.empty()) {
          result = MetadataValue::empty_list_of(zero);
        } else {
          result = tensor.rank() == 0 ? items.front() : MetadataValue(std::move(items));
        }
      },
      kValueTypes);
  if (result) return *std::move(result);
  throw Error(ErrorCode::Unsupported, "metadata '" + key + "': a value cannot be " +
                                          std::string(to_string(tensor.dtype())));
}

MetadataValue from_object(const std::string& key, nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::bytes>(value)) {
    const auto bytes = nb::borrow<nb::bytes>(value);
    return std::string(bytes.c_str(), bytes.size());
  }
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::int_>(value)) {
    std::int64_t number = 0;
    if (nb::try_cast(value, number)) return number;
    return nb::cast<std::uint64_t>(value);
  }
  if (nb::isinstance<Tensor>(value)) return from_tensor(key, nb::cast<const Tensor&>(value));
  List list;
  for (const nb::handle item : value) list.push_back(from_object(key, item));
  return list;
}

template <class T>
nb::object to_numpy(std::span<const MetadataValue> items) {
  std::string bytes;
  for (const MetadataValue& item : items) {
    bytes.append(reinterpret_cast<const char*>(&std::get<T>(item.value())), sizeof(T));
  }
  return call(import_module("numpy").attr("frombuffer"), nb::bytearray(bytes.data(), bytes.size()),
              dtype_info(dtype_of<T>).long_name);
}

/// Escapes would change a token that is only a part of a character.
nb::object text_or_bytes(const std::string& text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), nullptr);
  if (decoded != nullptr) return nb::steal(decoded);
  PyErr_Clear();
  return nb::bytes(text.data(), text.size());
}

nb::object to_object(const MetadataValue& metadata);

nb::object list_to_object(const List& items, std::size_t item_type) {
  const auto has_type = [&](const auto& item) { return item.value().index() == item_type; };
  nb::object array;
  for_each_number(
      [&]<class T>(T zero) {
        if (has_type(MetadataValue(zero)) && std::ranges::all_of(items, has_type)) {
          array = to_numpy<T>(items);
        }
      },
      kValueTypes);
  if (array.is_valid()) return array;
  nb::list list;
  for (const MetadataValue& item : items) list.append(to_object(item));
  return list;
}

nb::object to_object(const MetadataValue& metadata) {
  return std::visit(
      [&]<class T>(const T& value) -> nb::object {
        if constexpr (std::is_same_v<T, List>) {
          return list_to_object(value, metadata.item_type());
        } else if constexpr (std::is_same_v<T, std::string>) {
          return text_or_bytes(value);
        } else if constexpr (std::is_same_v<T, bool>) {
          return nb::bool_(value);
        } else {
          return to_numpy<T>({&metadata, 1})[0];
        }
      },
      metadata.value());
}

}  // namespace

Metadata to_metadata(const nb::dict& values) {
  Metadata metadata;
  for (const auto [key, value] : values) {
    const auto name = nb::cast<std::string>(key);
    metadata.emplace(name, from_object(name, value));
  }
  return metadata;
}

nb::dict to_dict(const Metadata& metadata) {
  nb::dict dict;
  for (const auto& [key, value] : metadata) dict[to_text(key)] = to_object(value);
  return dict;
}

}  // namespace loadstone::python
