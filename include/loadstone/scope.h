#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"
#include "loadstone/options.h"
#include "loadstone/selector.h"
#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

namespace binding {
class Planner;
class Supplier;
}  // namespace binding

/// A dimension of an `ExpectedShape` that may have any length.
inline constexpr std::int64_t kAnyLength = -1;

/// What a tensor's shape must be. `{}` is a scalar's, and `std::nullopt` accepts any.
struct ExpectedShape {
  ExpectedShape(std::initializer_list<std::int64_t> lengths) : shape(lengths) {}
  ExpectedShape(Shape lengths) : shape(std::move(lengths)) {}
  ExpectedShape(std::nullopt_t /*any*/) {}

  std::optional<Shape> shape;
};

/// What is not set here is as the scope has it.
struct GetOptions {
  std::optional<DType> dtype{};  ///< Converts integers and booleans too, unlike the scope's.
  std::optional<Device> device{};
};

/// A cursor over a checkpoint, through which a model asks for its weights by name and shape. Cheap
/// to copy and safe to share between threads. It keeps the checkpoint open, and no tensor alive.
///
/// All scopes that come from one root share the record of what has been used. While a tensor that
/// they gave lives, asking for it again in the same dtype and on the same device shares its memory.
class LOADSTONE_API Scope {
 public:
  /// `options` apply to every load. Their `dtype` converts the floating-point tensors only.
  explicit Scope(Checkpoint checkpoint, LoadOptions options = {});

  /// The scope of the names that begin with `prefix()`, `part` and a dot.
  Scope operator/(std::string_view part) const;
  template <std::integral Index>
  Scope operator/(Index index) const {
    return *this / std::to_string(index);
  }
  /// `model.layers.0`, or empty at the root.
  const std::string& prefix() const& noexcept { return prefix_; }
  std::string prefix() const&& { return prefix_; }
  /// What `get` converts floating-point tensors to, and decodes quantised ones to.
  std::optional<DType> dtype() const;

  // These mark nothing as used. Names that are passed in, and `names()`, leave the prefix out.

  bool contains(std::string_view name) const;
  /// As the checkpoint has it, with the full name.
  TensorInfo info(std::string_view name) const;
  /// As `Checkpoint::scaling`, with names that leave the prefix out.
  std::optional<Scaling> scaling(std::string_view name) const;
  /// Everything below the prefix, sorted.
  std::vector<std::string> names() const;

  /// Loads a tensor and marks it as used, with its scales if it is decoded. Throws if it is missing
  /// or has another shape.
  Tensor get(std::string_view name, const ExpectedShape& shape = std::nullopt,
             const GetOptions& options = {}) const;
  /// In `T`'s dtype.
  template <Element T>
  Tensor get(std::string_view name, const ExpectedShape& shape = std::nullopt) const {
    return get(name, shape, {.dtype = dtype_of<T>});
  }
  /// Nothing if there is no such tensor. A wrong shape is still an error.
  std::optional<Tensor> get_optional(std::string_view name,
                                     const ExpectedShape& shape = std::nullopt,
                                     const GetOptions& options = {}) const;
  /// The bytes as the checkpoint has them, whatever the scope's dtype.
  Tensor get_raw(std::string_view name, const ExpectedShape& shape = std::nullopt) const;

  // Selectors see full names, and only those below the prefix.

  /// Marks tensors as used without loading them.
  void ignore(const Selector& which) const;
  /// The full names of the tensors below the prefix that have not been used, sorted.
  std::vector<std::string> unused() const;
  /// Throws `TensorUnused`, naming them, if any but those of `ignored` is unused.
  void check_all_used(const Selector& ignored = {}) const;

  /// Runs `make` against stand-ins, which have the right dtypes and shapes and meaningless values.
  /// Throws one error for every tensor that is missing, misshapen or unused below the prefix. Gives
  /// the bytes of the tensors that were asked for. Reads no data, and marks nothing as used.
  std::uint64_t plan(const std::function<void(const Scope&)>& make) const;

  /// `plan(make)`, then loads all that it asked for in one parallel pass, then runs `make` again on
  /// the real tensors and returns its result. What it asks for should not depend on values. The
  /// tensors of one bind share no memory with any that were given before.
  template <std::invocable<const Scope&> Make>
  auto bind(Make&& make) const {
    const auto loaded = preload([&](const Scope& scope) { static_cast<void>(make(scope)); });
    return make(*loaded);
  }

 private:
  friend class binding::Planner;

  Scope(std::shared_ptr<binding::Supplier> supplier, std::string prefix);

  std::string full_name(std::string_view name) const;
  /// A scope that has the tensors at hand, until the pointer goes.
  std::shared_ptr<const Scope> preload(const std::function<void(const Scope&)>& make) const;

  std::shared_ptr<binding::Supplier> supplier_;
  std::string prefix_;
};

}  // namespace loadstone
