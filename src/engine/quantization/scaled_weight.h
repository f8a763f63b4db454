#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/catalog.h"
#include "formats/quantization.h"
#include "loadstone/quantization.h"

namespace loadstone::engine {

/// A weight's stored values, unchanged, and all that decoding them takes. So the weight can be
/// decoded wherever later views move it, and whatever they do to its scales.
class ScaledWeight final : public UnaryStep {
 public:
  struct Part {
    formats::Role role;
    StepPtr step;
  };
  struct Recipe {
    std::string_view scheme;
    std::string name;  ///< By which the config knows it.
    std::vector<Part> parts;
    std::shared_ptr<const Origin> origin{};  ///< Null if there is a `layout`.
    std::optional<Scaling> layout{};
  };

  ScaledWeight(const StepPtr& stored, Recipe recipe)
      : UnaryStep(stored->dtype(), stored->shape(), stored), recipe_(std::move(recipe)) {}

  /// Null for any other step.
  static const ScaledWeight* of(const StepPtr& step) {
    return dynamic_cast<const ScaledWeight*>(step.get());
  }

  const Recipe& recipe() const noexcept { return recipe_; }
  /// Null if there is none.
  StepPtr part(formats::Role role) const;

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    input().produce(box, out, worker);
  }
  const std::byte* peek(const Box& box, Worker& worker) const override {
    return input().peek(box, worker);
  }
  std::optional<Extent> extent(const Box& box) const override { return input().extent(box); }

 private:
  Recipe recipe_;
};

/// Makes a `ScaledWeight` of each weight that can be decoded and meets its scales for the first
/// time. The groups point into `entries`, and have not been marked.
void attach_scales(std::span<const formats::ScaledGroup> groups,
                   const std::shared_ptr<const Origin>& origin, Entries& entries);

/// `model.norm` for `model.norm.weight`.
std::string_view module_of(std::string_view name);

/// From the shapes and the config, without the names of the parts. `group_size` is as in
/// `DequantizeOptions`. Throws if they leave any doubt.
Scaling layout_of(const ScaledWeight& weight, std::int64_t group_size = 0);

/// Its values in F32. `weight` is a `ScaledWeight`.
StepPtr decode_step(const StepPtr& weight, const Scaling& layout);

}  // namespace loadstone::engine
