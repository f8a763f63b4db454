#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "bind/supplier.h"

namespace loadstone::binding {

using PlannedLoads = std::map<PlannedLoad::Key, PlannedLoad>;

/// Supplies real tensors, and remembers each for as long as someone else keeps it.
class Loader final : public Supplier {
 public:
  using Supplier::Supplier;

  Tensor get(const TensorRequest& request) override;
  void check_all_used(const std::string& prefix, const Selector& ignored) override;

  /// Loads in parallel, and keeps each tensor until its last request, or until `end_bind`.
  void begin_bind(const PlannedLoads& loads);
  void end_bind() noexcept;
  bool is_binding() const noexcept { return is_binding_; }

 private:
  struct Delivered {
    std::weak_ptr<const void> owner;
    const std::byte* data = nullptr;
    std::shared_ptr<const void> kept{};
    std::size_t requests_left = 0;
  };

  static std::optional<Tensor> if_still_held(const Delivered& delivered,
                                             const PlannedLoad& planned);
  /// Meets one request with the tensor that was delivered before, if someone still holds it, and
  /// otherwise with `loaded`, which is then remembered.
  std::optional<Tensor> take(const PlannedLoad& planned, const Tensor* loaded = nullptr);
  /// The loads are for one device and for different tensors.
  TensorMap load_pass(const std::vector<const PlannedLoad*>& loads) const;

  std::atomic<bool> is_binding_ = false;
  std::mutex mutex_;  // Never held during a load, which runs the caller's callbacks.
  std::map<PlannedLoad::Key, Delivered> delivered_;
};

}  // namespace loadstone::binding
