#pragma once

#include <atomic>
#include <mutex>

#include "engine/steps/step.h"
#include "loadstone/tensor.h"

namespace loadstone::engine {

/// Values that other steps need again and again and that are costly to make, such as sums over a
/// whole matrix. Before a delivery starts a tensor that depends on them, it loads `values` whole,
/// on all its threads and with its stop token. They are then kept for as long as this step lives,
/// so they should be small.
class FirstPass final : public DerivedStep {
 public:
  explicit FirstPass(const StepPtr& values);

  bool is_done() const noexcept { return is_done_; }
  /// Takes the loaded values. If two deliveries race, the first's stay.
  void keep(const Tensor& values) const;

  void produce(const Box& box, std::byte* out, Worker& worker) const override;
  std::size_t widest_value() const override {
    return Step::widest_value();  // NOLINT(bugprone-parent-virtual-call): the work is done by then.
  }

 private:
  mutable std::mutex mutex_;
  mutable StepPtr kept_;  // Never changed once `is_done_` is set.
  mutable std::atomic<bool> is_done_ = false;
};

}  // namespace loadstone::engine
