#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "engine/catalog.h"
#include "loadstone/scope.h"

namespace loadstone::binding {

/// One call of a scope's `get`.
struct TensorRequest {
  std::string name;  ///< In full.
  const ExpectedShape& expected;
  GetOptions options{};
  bool raw = false;
};

/// A request that the checkpoint can meet, and how many times it was made.
struct PlannedLoad {
  std::size_t index = 0;  ///< Of the tensor in the checkpoint.
  Checkpoint view;        ///< Of that tensor alone, as it will be delivered.
  Device device;
  std::size_t requests = 1;

  /// Loads with one key get one tensor. Keys sort in file order.
  using Key = std::tuple<std::size_t, DType, bool, DeviceKind, int>;
  Key key() const {
    return {index, info().dtype, info().quantization.empty(), device.kind, device.index};
  }
  const TensorInfo& info() const { return view.infos().front(); }
};

/// What the scopes of one root share: the checkpoint, the record of use, and a way to get tensors.
class Supplier {
 public:
  using Usage = std::vector<std::atomic<bool>>;

  /// With no `usage` to share, nothing has been used.
  Supplier(const Checkpoint& checkpoint, LoadOptions options,
           std::shared_ptr<Usage> usage = nullptr);
  Supplier(const Supplier&) = delete;
  Supplier& operator=(const Supplier&) = delete;
  virtual ~Supplier() = default;

  const Checkpoint& checkpoint() const noexcept { return checkpoint_; }
  const engine::Catalog& catalog() const noexcept { return engine::Catalog::of(checkpoint_); }
  const LoadOptions& options() const noexcept { return options_; }
  const std::shared_ptr<Usage>& usage() const noexcept { return used_; }

  /// The indices of the tensors below a prefix, sorted by name.
  std::span<const std::size_t> below(const std::string& prefix) const;
  bool is_used(std::size_t index) const noexcept { return (*used_)[index]; }
  void mark_used(std::size_t index) noexcept { (*used_)[index] = true; }
  /// With the scales of a weight that it decodes.
  void mark_used(const PlannedLoad& planned);
  std::vector<std::string> unused(const std::string& prefix, const Selector& ignored = {}) const;
  void ignore(const std::string& prefix, const Selector& which);

  virtual Tensor get(const TensorRequest& request) = 0;
  virtual void check_all_used(const std::string& prefix, const Selector& ignored) = 0;

 protected:
  /// Throws for a cast that cannot be made, and does not look at the shape.
  PlannedLoad plan_load(std::size_t index, const TensorRequest& request) const;

 private:
  Checkpoint checkpoint_;
  Checkpoint for_loads_;  // The same tensors.
  LoadOptions options_;
  std::shared_ptr<Usage> used_;
};

/// `its shape is [4, 8], and [8, any] was expected`, or nothing if it fits.
std::optional<std::string> shape_fault(const Shape& shape, const ExpectedShape& expected);

}  // namespace loadstone::binding
