#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "bind/loader.h"
#include "bind/supplier.h"
#include "io/pages.h"

namespace loadstone::binding {

/// Supplies stand-ins, and notes what is asked for and what is wrong with it.
class Planner final : public Supplier {
 public:
  /// Begins with the other's record of use, which it leaves as it is.
  explicit Planner(const Supplier& other);

  /// `Scope::plan`, for a `make` that touches no value. Its stand-ins have no memory behind them,
  /// and so a model of any size is checked within a limit on address space.
  static std::uint64_t plan_untouched(const Checkpoint& checkpoint, const LoadOptions& options,
                                      const std::function<void(const Scope&)>& make);

  Tensor get(const TensorRequest& request) override;
  void check_all_used(const std::string& prefix, const Selector& ignored) override;

  /// Runs `make`, which asks this planner. Throws one error for all the faults, and for what is
  /// unused below `prefix`.
  PlannedLoads plan(const std::function<void()>& make, const std::string& prefix);

 private:
  struct Fault {
    ErrorCode code;
    std::string text;  ///< Empty for a missing tensor.
  };

  Tensor stand_in(DType dtype, const Shape& shape);
  Tensor stand_in_for_fault(const TensorRequest& request, const TensorInfo* stored);
  void throw_faults(const std::vector<std::string>& unused, bool is_complete) const;

  std::mutex mutex_;
  PlannedLoads loads_;
  std::map<std::string, Fault> faults_;
  bool has_memory_ = true;
  std::shared_ptr<io::Pages> zeros_;
  std::size_t zeros_used_ = 0;
};

std::uint64_t planned_bytes(const PlannedLoads& loads);

}  // namespace loadstone::binding
