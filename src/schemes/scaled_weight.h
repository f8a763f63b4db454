#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {

/// The step of a quantised weight. It gives the stored codes unchanged, and holds the weight's
/// scheme and the steps of its parts. So the weight can be decoded wherever later views move it,
/// and whatever they do to the entries of its scales.
class ScaledWeight final : public engine::DerivedStep {
 public:
  struct Parts {
    const Scheme* scheme = nullptr;
    std::string name{};  ///< The weight's, by which the config knows it.
    std::vector<PartRole> roles{};
    std::vector<StepPtr> steps{};  ///< One for each of `roles`.
    std::shared_ptr<const engine::Origin>
        origin{};  ///< Has the config. Null if there is a `layout`.
    std::optional<Scaling> layout{};

    void add(PartRole role, StepPtr step) {
      roles.push_back(role);
      steps.push_back(std::move(step));
    }
  };

  ScaledWeight(const StepPtr& codes, Parts parts)
      : DerivedStep(codes->dtype(), codes->shape(), codes), parts_(std::move(parts)) {}

  /// Null for any other step.
  static const ScaledWeight* of(const StepPtr& step) {
    return dynamic_cast<const ScaledWeight*>(step.get());
  }

  const Scheme& scheme() const noexcept { return *parts_.scheme; }
  const Parts& parts() const noexcept { return parts_; }
  /// Null if there is none.
  StepPtr part(PartRole role) const;
  /// As `Scheme::layout`. It leaves out the names of the parts.
  Scaling layout(std::int64_t group_size = 0) const;
  /// The part of the model's config that describes its quantisation, if there is one.
  std::optional<formats::Settings> settings() const;
  /// Throws, with both shapes, for a part that does not fit the weight. `what` is its plural name.
  [[noreturn]] void refuse_part(std::string_view what, const engine::Step& part) const;

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    input().produce(box, out, worker);
  }
  const std::byte* peek(const Box& box, engine::Worker& worker) const override {
    return input().peek(box, worker);
  }
  std::optional<engine::Extent> extent(const Box& box) const override {
    return input().extent(box);
  }
  std::span<const StepPtr> companions() const noexcept override { return parts_.steps; }

 private:
  Parts parts_;
};

/// Finds by their names the weights that stand beside their parts for the first time. It marks them
/// all with their scheme, and makes a `ScaledWeight` of each that can be decoded. Opening calls
/// this, and so does each view that gives tensors new names or dtypes.
///
/// A mark stays through later views, so that filtering or renaming the scales away cannot make a
/// weight look plain.
Checkpoint with_schemes_matched(const Checkpoint& checkpoint);

/// Marks the tensors of a lone shard whose parts are among `names_in_whole_set`, so that
/// they are not cast without them.
void mark_weights_of_shard(std::span<TensorInfo> tensors,
                           const std::vector<std::string>& names_in_whole_set);

/// As `Checkpoint::scaling`, for the tensor at `index`.
std::optional<Scaling> scaling_of(const Catalog& catalog, std::size_t index);

/// The name of a weight of this scheme once it is decoded: `fc.weight` for GPTQ's `fc.qweight`.
std::string decoded_name(const Scheme& scheme, const std::string& name);

inline bool begins_with(const Shape& shape, const Shape& start) {
  return start.size() <= shape.size() && std::equal(start.begin(), start.end(), shape.begin());
}

}  // namespace loadstone::schemes
