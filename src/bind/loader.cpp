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
  std::optional<Tensor> tensor = find(order);
  if (!tensor) tensor = std::move(load({{order.key(), order}}).front());
  mark_used(index);
  return std::move(*tensor);
}

void Loader::check_all_used(const std::string& prefix, const Selector& ignored) {
  const std::vector<std::string> names = unused(prefix, ignored);
  if (names.empty()) return;
  fail(ErrorCode::TensorUnused, "{}: {} not used: {}", catalog().place(),
       names.size() == 1 ? "1 tensor was" : grouped(names.size()) + " tensors were",
       listed(names, kMostNamed));
}

std::vector<Tensor> Loader::load(const Orders& orders) {
  std::vector<Tensor> tensors;
  std::vector<const Order*> waiting;
  for (const auto& [key, order] : orders) {
    if (std::optional<Tensor> alive = find(order)) {
      tensors.push_back(std::move(*alive));
    } else {
      waiting.push_back(&order);
    }
  }
  // One pass, unless there are several devices, or a tensor is wanted in several dtypes.
  while (!waiting.empty()) {
    std::vector<const Order*> now;
    std::vector<const Order*> later;
    for (const Order* order : waiting) {
      const bool joins =
          now.empty() || (order->device == now.back()->device && order->index != now.back()->index);
      (joins ? now : later).push_back(order);
    }
    load_pass(now, tensors);
    waiting = std::move(later);
  }
  return tensors;
}

void Loader::load_pass(const std::vector<const Order*>& orders, std::vector<Tensor>& loaded) {
  engine::Entries entries;
  for (const Order* order : orders) entries.add(order->info(), Catalog::of(order->view).step(0));
  LoadOptions pass = options();
  pass.dtype.reset();
  pass.device = orders.front()->device;
  const TensorMap tensors = catalog().view(std::move(entries)).load(pass);
  for (const Order* order : orders) {
    loaded.push_back(remember(*order, tensors.at(order->info().name)));
  }
}

std::optional<Tensor> Loader::revive(const Lent& lent, const Order& order) {
  std::shared_ptr<const void> owner = lent.owner.lock();
  if (!owner) return std::nullopt;
  const TensorInfo& info = order.info();
  return Tensor::wrap(Buffer(lent.data, info.bytes, std::move(owner), order.device), info.dtype,
                      info.shape);
}

std::optional<Tensor> Loader::find(const Order& order) {
  const TensorInfo& info = order.info();
  if (info.bytes == 0) return Tensor::empty(info.dtype, info.shape, order.device);
  const std::lock_guard lock(mutex_);
  const auto found = lent_.find(order.key());
  return found == lent_.end() ? std::nullopt : revive(found->second, order);
}

Tensor Loader::remember(const Order& order, const Tensor& loaded) {
  const std::lock_guard lock(mutex_);
  Lent& lent = lent_[order.key()];
  if (std::optional<Tensor> earlier = revive(lent, order)) return std::move(*earlier);
  lent = {loaded.buffer().owner(), loaded.data()};
  return loaded;
}

}  // namespace loadstone::binding
