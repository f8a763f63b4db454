#pragma once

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

  /// Loads in parallel. While the result lives, `get` has these tensors at hand.
  std::vector<Tensor> load(const Orders& orders);

 private:
  struct Lent {
    std::weak_ptr<const void> owner;
    const std::byte* data = nullptr;
  };

  static std::optional<Tensor> revive(const Lent& lent, const Order& order);
  std::optional<Tensor> find(const Order& order);
  /// Gives `loaded`, or the same tensor from a thread that was faster.
  Tensor remember(const Order& order, const Tensor& loaded);
  /// The orders are for one device and for different tensors.
  void load_pass(const std::vector<const Order*>& orders, std::vector<Tensor>& loaded);

  std::mutex mutex_;  // Never held during a load, which runs the caller's callbacks.
  std::map<Order::Key, Lent> lent_;
};

}  // namespace loadstone::binding
