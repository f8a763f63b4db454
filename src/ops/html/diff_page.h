#pragma once

#include <array>
#include <map>
#include <vector>

#include "loadstone/diff.h"
#include "ops/html/page.h"

namespace loadstone::ops::html {

/// Watches the values that `diff` compares, and then writes its page.
class DiffPage {
 public:
  explicit DiffPage(const Path& file) : page_(file) {}

  /// Takes A and then B, as they are stored.
  void add_side(const Checkpoint& stored);
  /// Takes the next pieces of the tensor that is being compared.
  void add_pieces(const Tensor& a, const Tensor& b);
  /// `index` is that of the tensor among A's, which `roles` describes.
  void end_tensor(std::size_t index, const models::Roles& roles);
  /// The rows of `result` must still be in A's order.
  void write(const DiffResult& result, const models::Roles& roles);

 private:
  /// Of A's values, of B's, and of B's less A's.
  using Histograms = std::array<Histogram, 3>;

  static Json histograms_of(const Histograms& histograms);
  Json row(const TensorDiff& found, std::size_t index, const models::Roles& roles) const;

  Page page_;
  Json sides_ = Json::array();
  Histograms of_tensor_;
  std::map<std::uint32_t, Histograms> by_role_;
  std::map<std::size_t, Json> by_tensor_;
  std::vector<double> numbers_of_a_;
  std::vector<double> numbers_of_b_;
};

}  // namespace loadstone::ops::html
