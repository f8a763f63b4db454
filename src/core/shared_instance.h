#pragma once

#include <memory>
#include <mutex>

namespace loadstone {

/// The process's one `T`, which is made when there is none, and goes with its last holder.
template <class T>
std::shared_ptr<T> shared_instance() {
  static std::mutex mutex;
  static std::weak_ptr<T> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<T> instance = current.lock();
  if (!instance) current = instance = std::make_shared<T>();
  return instance;
}

}  // namespace loadstone
