#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "bind/supplier.h"

namespace loadstone::binding {

using Orders = std::map<Order::Key, Order>;

/// Supplies real tensors, and remembers each for as long as someone else keeps it.
class Loader final : public Supplier {
 public:
  using Supplier::Supplier;

  Tensor get(const Ask& ask) override;
  void check_all_used(const std::string& prefix, const Selector& ignored) override;

  /// Loads in parallel, and keeps each tensor until its last ask, or until `end_bind`.
  void begin_bind(const Orders& orders);
  void end_bind() noexcept;
  bool is_binding() const noexcept { return is_binding_; }

 private:
  struct Lent {
    std::weak_ptr<const void> owner;
    const std::byte* data = nullptr;
    std::shared_ptr<const void> kept{};
    std::size_t asks_left = 0;
  };

  static std::optional<Tensor> revive(const Lent& lent, const Order& order);
  /// Counts as one ask. `loaded` is used, and remembered, if there is none alive.
  std::optional<Tensor> take(const Order& order, const Tensor* loaded = nullptr);
  /// The orders are for one device and for different tensors.
  TensorMap load_pass(const std::vector<const Order*>& orders) const;

  std::atomic<bool> is_binding_ = false;
  std::mutex mutex_;  // Never held during a load, which runs the caller's callbacks.
  std::map<Order::Key, Lent> lent_;
};

}  // namespace loadstone::binding
