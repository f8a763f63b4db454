#include "bind/loader.h"

#include "core/messages.h"

namespace loadstone::binding {

using engine::Catalog;

Tensor Loader::get(const Ask& ask) {
  const std::size_t index = catalog().index_of(ask.name);
  const Order order = make_order(index, ask);
  if (const auto fault = shape_fault(order.info().shape, ask.expected)) {
    fail(ErrorCode::ShapeMismatch, "{}: {}", catalog().describe(index), *fault);
  }
  std::optional<Tensor> tensor = take(order);
  if (!tensor) {
    const TensorMap loaded = load_pass({&order});
    tensor = take(order, &loaded.begin()->second);
  }
  mark_used(order);
  return std::move(*tensor);
}

void Loader::check_all_used(const std::string& prefix, const Selector& ignored) {
  const std::vector<std::string> names = unused(prefix, ignored);
  if (names.empty()) return;
  fail(ErrorCode::TensorUnused, "{}: {} not used: {}", catalog().place(),
       names.size() == 1 ? "1 tensor was" : grouped(names.size()) + " tensors were",
       listed(names, kMostNamed));
}

void Loader::begin_bind(const Orders& orders) {
  is_binding_ = true;
  std::vector<const Order*> waiting;
  for (const auto& [key, order] : orders) waiting.push_back(&order);
  // One pass, unless there are several devices, or a tensor is wanted in several dtypes.
  while (!waiting.empty()) {
    std::vector<const Order*> now;
    std::vector<const Order*> later;
    for (const Order* order : waiting) {
      const bool joins =
          now.empty() || (order->device == now.back()->device && order->index != now.back()->index);
      (joins ? now : later).push_back(order);
    }
    const TensorMap loaded = load_pass(now);
    for (const Order* order : now) {
      const Buffer& buffer = loaded.at(order->info().name).buffer();
      lent_[order->key()] = {buffer.owner(), buffer.data(), buffer.owner(), order->asks};
    }
    waiting = std::move(later);
  }
}

void Loader::end_bind() noexcept {
  is_binding_ = false;
  const std::lock_guard lock(mutex_);
  for (auto& [key, lent] : lent_) lent.kept.reset();
}

TensorMap Loader::load_pass(const std::vector<const Order*>& orders) const {
  engine::Entries entries;
  for (const Order* order : orders) entries.add(order->info(), Catalog::of(order->view).step(0));
  LoadOptions pass = options();
  pass.dtype.reset();
  pass.device = orders.front()->device;
  return catalog().view(std::move(entries)).load(pass);
}

std::optional<Tensor> Loader::revive(const Lent& lent, const Order& order) {
  std::shared_ptr<const void> owner = lent.owner.lock();
  if (!owner) return std::nullopt;
  const TensorInfo& info = order.info();
  return Tensor::wrap(Buffer(lent.data, info.bytes, std::move(owner), order.device), info.dtype,
                      info.shape);
}

std::optional<Tensor> Loader::take(const Order& order, const Tensor* loaded) {
  const TensorInfo& info = order.info();
  if (info.bytes == 0) return Tensor::empty(info.dtype, info.shape, order.device);
  const std::lock_guard lock(mutex_);
  Lent& lent = lent_[order.key()];
  std::optional<Tensor> alive = revive(lent, order);
  // So a constructor that copies its tensors does not hold the model twice.
  if (lent.kept && --lent.asks_left == 0) lent.kept.reset();
  if (alive || loaded == nullptr) return alive;
  lent = {loaded->buffer().owner(), loaded->data()};
  return *loaded;
}

}  // namespace loadstone::binding
