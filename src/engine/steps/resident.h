#pragma once

#include <memory>
#include <mutex>

#include "engine/steps/worker.h"
#include "loadstone/tensor.h"

namespace loadstone::engine {

/// A tensor that a step needs for each of its boxes. The workers share one copy, which goes when
/// they have all moved on to other steps.
class Resident {
 public:
  /// `make` gives the tensor. It is called only if no worker holds the tensor.
  template <class Make>
  std::shared_ptr<const Tensor> get(Worker& worker, const Make& make) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Tensor> tensor = tensor_.lock();
    if (!tensor) tensor_ = tensor = std::make_shared<const Tensor>(make());
    worker.keep(tensor);
    return tensor;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Tensor> tensor_;
};

}  // namespace loadstone::engine
