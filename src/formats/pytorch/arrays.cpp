#include "formats/pytorch/arrays.h"

#include <algorithm>

#include "core/box.h"
#include "core/messages.h"
#include "formats/numpy/array_header.h"
#include "formats/pytorch/children.h"
#include "formats/pytorch/objects.h"
#include "formats/pytorch/pickle_text.h"
#include "formats/pytorch/pytorch.h"

namespace loadstone::formats::pytorch {
namespace {

using pickle::kArguments;
using pickle::kCallee;
using pickle::Kind;
using pickle::kState;
using pickle::Value;

bool is_set_in(const Value& flags, std::string_view key) {
  constexpr std::size_t kMostItems = 16;  // Any number of tensors may share one dict.
  for (std::size_t i = 0; i < std::min(flags.items.size(), kMostItems); i += 2) {
    if (flags[i].text == key) return flags[i + 1].number != 0;
  }
  return false;
}

/// Drops values off the front of a layout. One that starts past the end has no room.
void advance(Layout& layout, std::uint64_t count, DType dtype) {
  const std::uint64_t width = std::max(dtype_info(dtype).block_bytes, 1U);
  const std::uint64_t bytes = count > layout.room / width ? layout.room : count * width;
  layout.offset += bytes;
  layout.room -= bytes;
  layout.fills_room = false;
}

/// In values, where torch counts pairs.
void unpair(Array& array) {
  Shape& shape = array.info.shape;
  Strides& strides = array.layout.strides;
  if (shape.empty()) shape = strides = {1};
  if (shape.back() > 1 && strides.back() != 1) {
    array.other = "an FP4 tensor whose rows are not contiguous";
  }
  shape.back() *= 2;
  for (std::int64_t& stride : strides) stride *= 2;
  strides.back() = 1;
}

constexpr auto kOtherTensors = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"_rebuild_qtensor", "a tensor quantised by torch"},
    {"_rebuild_sparse_tensor", "a sparse tensor"},
    {"_rebuild_sparse_csr_tensor", "a sparse tensor"},
    {"_rebuild_nested_tensor", "a nested tensor"},
    {"_rebuild_meta_tensor_no_storage", "a meta tensor, which has no values"},
});

}  // namespace

std::optional<Array> ArrayFinder::find(const Value& value) const {
  if (rebuilds_subclass(value.callee())) {
    return from_call(value[kArguments][0], value[kArguments][2], {});
  }
  if (value.kind == Kind::Call) {
    if (auto array = from_call(value[kCallee], value[kArguments], value[kState])) return array;
  }
  std::optional<Storage> storage = storage_of(value);
  if (!storage) return std::nullopt;
  if (storage->dtype == DType::Unknown) return Array{.other = "a storage of an unknown type"};
  const std::uint64_t count = storage->layout.room / dtype_info(storage->dtype).block_bytes;
  return Array{{.dtype = storage->dtype, .shape = {static_cast<std::int64_t>(count)}},
               std::move(storage->layout)};
}

std::optional<Array> ArrayFinder::from_call(const Value& callee, const Value& arguments,
                                            const Value& state) const {
  if (callee.kind != Kind::Global) return std::nullopt;
  const std::string_view name = last_part(callee.text);
  if (callee.text.starts_with("numpy.")) {
    if (name == "_mareconstruct") return Array{.other = "a masked array"};
    if (name == "scalar") return numpy_array(arguments[1], arguments[0], {}, false);
    if (name == "_frombuffer") return numpy_array_from_buffer(arguments);
    if (name != "_reconstruct") return std::nullopt;
    return numpy_array(state[4], state[2], sizes(state[1]), state[3].number != 0);
  }
  if (!callee.text.starts_with("torch.")) return std::nullopt;
  if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2") {
    return torch_tensor(arguments, nullptr, arguments[6]);
  }
  if (name == "_rebuild_tensor_v3") return torch_tensor(arguments, &arguments[6], arguments[7]);
  // The first versions made an empty `torch.FloatTensor`, and then set its storage.
  if (name.ends_with("Tensor") && state[0].kind == Kind::Persistent) {
    return torch_tensor(state, nullptr, {});
  }
  for (const auto& [function, what] : kOtherTensors) {
    if (name == function) return Array{.other = std::string(what)};
  }
  return std::nullopt;
}

Array ArrayFinder::torch_tensor(const Value& arguments, const Value* dtype,
                                const Value& flags) const {
  std::optional<Storage> storage = storage_of(arguments[0]);
  if (!storage || arguments[1].kind != Kind::Integer || arguments[1].number < 0) {
    refuse("a tensor has no storage or no offset");
  }
  Array array{{.dtype = storage->dtype, .shape = sizes(arguments[2])}, std::move(storage->layout)};
  if (dtype != nullptr) {
    const std::string_view name = last_part(dtype->global());
    array.info.dtype = name == kFp4Pairs ? DType::F4 : dtype_named(name);
  }
  if (array.info.dtype == DType::Unknown) {
    array.info.unknown_dtype = dtype != nullptr ? last_part(dtype->global()) : storage->type;
    return array;
  }
  advance(array.layout, arguments[1].number, array.info.dtype);
  array.layout.strides = sizes(arguments[3]);
  if (array.layout.strides.size() != array.info.shape.size()) {
    refuse("a tensor's strides do not match its shape");
  }
  if (array.info.dtype == DType::F4) unpair(array);

  // torch leaves these to be applied when the values are read.
  const DTypeInfo& type = dtype_info(array.info.dtype);
  const bool negated = is_set_in(flags, "neg");
  array.layout.real_negated = negated;
  array.layout.imaginary_negated =
      type.kind == DTypeKind::Complex && negated != is_set_in(flags, "conj");
  if (negated && type.kind != DTypeKind::Complex &&
      (type.kind != DTypeKind::Float || type.block_bytes < 2)) {
    array.other = "a lazily negated tensor";
  }
  return array;
}

Array ArrayFinder::numpy_array(const Value& bytes, const Value& dtype, Shape shape,
                               bool fortran_order) const {
  constexpr std::size_t kLongestCode = 64;
  const Value& code = dtype[kArguments][0];
  const std::string order(dtype[kState][1].text.substr(0, 1));
  npy::Type type = npy::parse_type(order + std::string(code.text.substr(0, kLongestCode)));
  if (const DType named = dtype_named(code.global()); named != DType::Unknown) {
    type = {named, order == ">"};
  } else if (code.text.starts_with('V')) {
    type.other = "a structured array";
  }
  if (!type.other.empty()) return {.other = type.other};
  Array array{.layout = place_of_bytes(bytes)};
  array.info = npy::ArrayHeader{type, std::move(shape), fortran_order}.describe("", array.layout);
  return array;
}

Array ArrayFinder::numpy_array_from_buffer(const Value& arguments) const {
  const std::string_view order = arguments[3].text;
  Array array = numpy_array(arguments[0], arguments[1], sizes(arguments[2]), order == "F");
  if (order != "K" || !array.other.empty()) return array;
  // What is stored is a transposition of the array.
  const Shape axes = sizes(arguments[4]);
  const Shape stored = array.info.shape;
  element_count(stored);
  if (axes.size() != stored.size()) refuse("an array's axes do not match its shape");
  const Strides strides = row_major_strides(stored);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] >= std::ssize(axes)) refuse("an array's axes do not match its shape");
    array.info.shape[axis] = stored[axes[axis]];
    array.layout.strides.push_back(strides[axes[axis]]);
  }
  return array;
}

std::optional<ArrayFinder::Storage> ArrayFinder::storage_of(const Value& value) const {
  if (value.callee() == "torch.storage._load_from_bytes") {
    return embedded_storage(value[kArguments][0]);
  }
  const std::optional<StorageId> id = storage_id(value);
  if (!id) return std::nullopt;
  std::optional<Layout> layout = document_.find_storage(id->key);
  if (!layout) refuse(fmt::format("the storage {} is missing", in_quotes(id->key)));
  advance(*layout, id->first, id->dtype);
  if (const std::uint64_t width = dtype_info(id->dtype).block_bytes; id->viewed && width != 0) {
    layout->room = std::min(*id->viewed, layout->room / width) * width;
  }
  return Storage{id->dtype, id->type, std::move(*layout)};
}

// Outside `torch.save`, a storage pickles as the bytes of a legacy file of its own.
std::optional<ArrayFinder::Storage> ArrayFinder::embedded_storage(const Value& bytes) const {
  const Layout file = place_of_bytes(bytes);
  ByteReader reader(*file.source, file.offset, file.offset + file.room, "a storage");
  pickle::Unpickler unpickler(budget_);
  const Document inner = read_legacy(file.source, reader, unpickler);
  if (inner.root->kind != Kind::Persistent) refuse("a storage holds something else");
  return ArrayFinder(inner, file_, budget_).storage_of(*inner.root);
}

Layout ArrayFinder::place_of_bytes(const Value& value) const {
  // A bytearray wraps its bytes in one more call.
  const Value& bytes = last_part(value.callee()) == "bytearray" ? value[kArguments][0] : value;
  if (bytes.kind == Kind::Interval) {
    return {.source = document_.source,
            .offset = static_cast<std::uint64_t>(bytes.number),
            .room = bytes.size,
            .fills_room = true,
            .sequential = document_.sequential};
  }
  const Value& text = bytes.kind == Kind::Call ? bytes[kArguments][0] : bytes;
  budget_.spend(text.text.size());
  std::optional<std::string> content =
      text.kind == Kind::Text ? pickle::to_latin1(text.text) : std::string(text.text);
  if (!content) refuse("an array's values are not bytes");
  return layout_in_memory(std::move(*content));
}

Shape ArrayFinder::sizes(const Value& tuple) const {
  std::optional<Shape> numbers = sizes_in(tuple, budget_);
  if (!numbers) refuse("an array's sizes are no tuple of numbers from 0 to 2^58");
  return std::move(*numbers);
}

void ArrayFinder::refuse(std::string_view fault) const {
  fail(ErrorCode::Malformed, "{}: damaged: {}", file_, fault);
}

}  // namespace loadstone::formats::pytorch
