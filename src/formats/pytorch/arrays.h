#pragma once

#include <optional>
#include <string>

#include "formats/pytorch/document.h"
#include "loadstone/tensor_info.h"

namespace loadstone::formats::pytorch {

/// A tensor of torch or an array of numpy, with no name yet.
struct Array {
  TensorInfo info{};
  Layout layout{};
  /// If its values are not simply stored numbers, what it is: `a sparse tensor`.
  std::string other{};
};

/// Knows the calls by which torch and numpy rebuild their arrays.
class ArrayFinder {
 public:
  ArrayFinder(const Document& document, const std::string& file, Budget& budget)
      : document_(document), file_(file), budget_(budget) {}

  /// Nothing if the value is no array. Throws if it is a broken one.
  std::optional<Array> find(const pickle::Value& value) const;

 private:
  struct Storage {
    DType dtype;
    std::string type;
    Layout layout;
  };

  std::optional<Array> from_call(const pickle::Value& callee, const pickle::Value& arguments,
                                 const pickle::Value& state) const;
  Array torch_tensor(const pickle::Value& arguments, const pickle::Value* dtype,
                     const pickle::Value& flags) const;
  Array numpy_array(const pickle::Value& bytes, const pickle::Value& dtype, Shape shape,
                    bool fortran_order) const;
  Array numpy_array_from_buffer(const pickle::Value& arguments) const;
  std::optional<Storage> storage_of(const pickle::Value& value) const;
  std::optional<Storage> embedded_storage(const pickle::Value& bytes) const;
  Layout place_of_bytes(const pickle::Value& value) const;
  Shape sizes(const pickle::Value& tuple) const;
  [[noreturn]] void refuse(std::string_view fault) const;

  const Document& document_;
  const std::string& file_;
  Budget& budget_;
};

}  // namespace loadstone::formats::pytorch
