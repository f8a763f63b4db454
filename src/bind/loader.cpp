#include "bind/loader.h"

#include "core/messages.h"

namespace loadstone::binding {

using engine::Catalog;

Tensor Loader::get(const TensorRequest& request) {
  const std::size_t index = catalog().index_of(request.name);
  const PlannedLoad planned = plan_load(index, request);
  if (const auto fault = shape_fault(planned.info().shape, request.expected)) {
    fail(ErrorCode::ShapeMismatch, "{}: {}", catalog().describe(index), *fault);
  }
  std::optional<Tensor> tensor = take(planned);
  if (!tensor) {
    const TensorMap loaded = load_pass({&planned});
    tensor = take(planned, &loaded.begin()->second);
  }
  mark_used(planned);
  return std::move(*tensor);
}

void Loader::check_all_used(const std::string& prefix, const Selector& ignored) {
  const std::vector<std::string> names = unused(prefix, ignored);
  if (names.empty()) return;
  fail(ErrorCode::TensorUnused, "{}: {} not used: {}", catalog().place(),
       names.size() == 1 ? "1 tensor was" : grouped(names.size()) + " tensors were",
       listed_folded(names, kMostNamed));
}

void Loader::begin_bind(const PlannedLoads& loads) {
  is_binding_ = true;
  std::vector<const PlannedLoad*> waiting;
  for (const auto& [key, planned] : loads) waiting.push_back(&planned);
  // One pass, unless there are several devices, or a tensor is wanted in several dtypes.
  while (!waiting.empty()) {
    std::vector<const PlannedLoad*> now;
    std::vector<const PlannedLoad*> later;
    for (const PlannedLoad* planned : waiting) {
      const bool joins = now.empty() || (planned->device == now.back()->device &&
                                         planned->index != now.back()->index);
      (joins ? now : later).push_back(planned);
    }
    const TensorMap loaded = load_pass(now);
    for (const PlannedLoad* planned : now) {
      const Buffer& buffer = loaded.at(planned->info().name).buffer();
      delivered_[planned->key()] = {buffer.owner(), buffer.data(), buffer.owner(),
                                    planned->requests};
    }
    waiting = std::move(later);
  }
}

void Loader::end_bind() noexcept {
  is_binding_ = false;
  const std::lock_guard lock(mutex_);
  for (auto& [key, delivered] : delivered_) delivered.kept.reset();
}

TensorMap Loader::load_pass(const std::vector<const PlannedLoad*>& loads) const {
  engine::Entries entries;
  for (const PlannedLoad* planned : loads)
    entries.add(planned->info(), Catalog::of(planned->view).step(0));
  LoadOptions pass = options();
  pass.dtype.reset();
  pass.device = loads.front()->device;
  return catalog().view(std::move(entries)).load(pass);
}

std::optional<Tensor> Loader::if_still_held(const Delivered& delivered,
                                            const PlannedLoad& planned) {
  std::shared_ptr<const void> owner = delivered.owner.lock();
  if (!owner) return std::nullopt;
  const TensorInfo& info = planned.info();
  return Tensor::wrap(Buffer(delivered.data, info.bytes, std::move(owner), planned.device),
                      info.dtype, info.shape);
}

std::optional<Tensor> Loader::take(const PlannedLoad& planned, const Tensor* loaded) {
  const TensorInfo& info = planned.info();
  if (info.bytes == 0) return Tensor::empty(info.dtype, info.shape, planned.device);
  const std::lock_guard lock(mutex_);
  Delivered& delivered = delivered_[planned.key()];
  std::optional<Tensor> alive = if_still_held(delivered, planned);
  // So a constructor that copies its tensors does not hold the model twice.
  if (delivered.kept && --delivered.requests_left == 0) delivered.kept.reset();
  if (alive || loaded == nullptr) return alive;
  delivered = {loaded->buffer().owner(), loaded->data()};
  return *loaded;
}

}  // namespace loadstone::binding
