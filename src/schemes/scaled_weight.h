#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "schemes/declarations.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {

/// A step that gives its input's bytes unchanged, and is there for what it knows about them.
class StoredAsItIs : public engine::DerivedStep {
 public:
  explicit StoredAsItIs(const StepPtr& stored)
      : DerivedStep(stored->dtype(), stored->shape(), stored) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const final {
    input().produce(box, out, worker);
  }
  const std::byte* peek(const Box& box, engine::Worker& worker) const final {
    return input().peek(box, worker);
  }
  std::optional<engine::Extent> extent(const Box& box) const final { return input().extent(box); }
};

/// The step of a quantised weight. It gives the stored codes unchanged, and holds the weight's
/// scheme and the steps of its parts. So the weight can be decoded wherever later views move it,
/// and whatever they do to the entries of its scales.
class ScaledWeight final : public StoredAsItIs {
 public:
  struct Parts {
    const Scheme* scheme = nullptr;
    std::string name{};  ///< The weight's, by which the config knows it.
    std::vector<PartRole> roles{};
    std::vector<StepPtr> steps{};                        ///< One for each of `roles`.
    std::shared_ptr<const Declarations> declarations{};  ///< Null if there is a `layout`.
    std::optional<Scaling> layout{};

    void add(PartRole role, StepPtr step) {
      roles.push_back(role);
      steps.push_back(std::move(step));
    }
  };

  ScaledWeight(const StepPtr& codes, Parts parts) : StoredAsItIs(codes), parts_(std::move(parts)) {}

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
  /// Only for `Scheme::layout`.
  const Declarations& declarations() const { return *parts_.declarations; }
  /// The bytes of the part that is its `Descriptor`, which it has.
  std::string descriptor() const;
  /// Throws unless each part has one of these roles, once, or concerns the layer's activations.
  void require_only(std::initializer_list<PartRole> roles) const;
  /// Throws, with both shapes, for a part that does not fit the weight. `what` is its plural name.
  [[noreturn]] void refuse_part(std::string_view what, const engine::Step& part) const;

  std::span<const StepPtr> companions() const noexcept override { return parts_.steps; }

 private:
  Parts parts_;
};

/// The values that a `ScaledWeight` of this layout stands for, in F32.
StepPtr decoded_values(const StepPtr& weight, const Scaling& layout);

/// Adds a `ScaledWeight` and its parts, named in this way. `name` is the weight's once it is
/// decoded.
void add_with_parts(engine::Entries& entries, const std::string& name, const StepPtr& weight,
                    const Naming& naming);

/// As `Checkpoint::scaling`, for the tensor at `index`.
std::optional<Scaling> scaling_of(const Catalog& catalog, std::size_t index);
/// Throws what decoding would throw for any of the catalog's weights with scales. An error that
/// advises decoding calls this first.
void require_decodable(const Catalog& catalog);
/// As `Checkpoint::dequantize`, for weights that are to be encoded again: one that was reshaped to
/// fit into blocks keeps that shape.
Checkpoint decoded_for_encoding(const Checkpoint& checkpoint, const Selector& keep);

inline bool begins_with(const Shape& shape, const Shape& start) {
  return start.size() <= shape.size() && std::equal(start.begin(), start.end(), shape.begin());
}

}  // namespace loadstone::schemes
