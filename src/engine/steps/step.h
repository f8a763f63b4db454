#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/box.h"
#include "engine/steps/worker.h"
#include "kernels/copy.h"
#include "loadstone/dtype.h"
#include "loadstone/io.h"

namespace loadstone::engine {

/// The stretch of a source from which a box is made.
struct Extent {
  const Source* source = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool dense = false;     ///< Every byte of it is needed.
  bool verbatim = false;  ///< It is the box's bytes as they will be delivered.
};

class Step;
using StepPtr = std::shared_ptr<const Step>;

/// Axes from the one along which the stored values are neighbours to the one along which they are
/// farthest apart.
using AxisOrder = std::vector<std::size_t>;

/// A recipe for one tensor, which can make any box of it on request. A step asks the steps before
/// it for whatever boxes it needs, so it may read several tensors, or whole rows or blocks.
///
/// Steps are immutable and shared. A box is never empty, is at most a few megabytes, and for a
/// packed dtype holds whole blocks of the last axis. A packed tensor whose rows end inside a block
/// is therefore a step of one dimension.
class Step {
 public:
  /// `inputs` are all the steps that this one asks for values.
  Step(DType dtype, Shape shape, std::vector<StepPtr> inputs = {});
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  DType dtype() const noexcept { return type_.dtype; }
  const DTypeInfo& type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  std::size_t bytes(const Box& box) const { return bytes_of(type_, volume(box)); }
  std::span<const StepPtr> inputs() const noexcept { return inputs_; }
  /// The steps of other tensors that say what this one's values mean, such as a quantised weight's
  /// scales. `produce` does not read them.
  virtual std::span<const StepPtr> companions() const noexcept { return {}; }
  /// Whether this step, or any that it is made from, is a `FirstPass`.
  bool has_first_pass() const noexcept { return has_first_pass_; }

  /// Writes the box's values to `out`, row-major.
  virtual void produce(const Box& box, std::byte* out, Worker& worker) const = 0;
  /// The same bytes in place, if they are in memory already; else null.
  virtual const std::byte* peek(const Box& /*box*/, Worker& /*worker*/) const { return nullptr; }

  // For planning only: a wrong answer costs time, except for `Extent::verbatim`.

  virtual std::optional<Extent> extent(const Box& /*box*/) const { return std::nullopt; }
  virtual AxisOrder storage_order() const;
  /// Whether its boxes should be made one after another, in the order of storage.
  virtual bool is_sequential() const { return false; }
  /// The most bytes that one value takes, here or in any step before.
  virtual std::size_t widest_value() const {
    return divide_up(type_.block_bytes, type_.block_elements);
  }

  /// Its own source, if it reads one and has no inputs.
  virtual const Source* source() const noexcept { return nullptr; }
  /// That source, if it is a local file. A verbatim extent of such a step may be taken without
  /// `produce`. That of another may not, since the step may verify a checksum.
  const io::File* file() const noexcept { return dynamic_cast<const io::File*>(source()); }

 protected:
  void declare_first_pass() noexcept { has_first_pass_ = true; }

 private:
  const DTypeInfo& type_;
  Shape shape_;
  std::vector<StepPtr> inputs_;
  bool has_first_pass_ = false;
};

/// A step whose values come mainly from its first input, and which by default is planned as that
/// is.
class DerivedStep : public Step {
 public:
  DerivedStep(DType dtype, Shape shape, StepPtr input)
      : Step(dtype, std::move(shape), {std::move(input)}) {}
  DerivedStep(DType dtype, Shape shape, std::vector<StepPtr> inputs)
      : Step(dtype, std::move(shape), std::move(inputs)) {}

  AxisOrder storage_order() const override { return input().storage_order(); }
  bool is_sequential() const override { return input().is_sequential(); }
  std::size_t widest_value() const override {
    return std::max(Step::widest_value(), input().widest_value());
  }

 protected:
  const Step& input(std::size_t index = 0) const noexcept { return *inputs()[index]; }
};

/// Calls `visit` once for the step and for each that it is made from, inputs first.
void for_each_step(const StepPtr& step, const std::function<void(const StepPtr&)>& visit);

/// The same extent, for a step that changes its bytes.
inline std::optional<Extent> changed(std::optional<Extent> extent) {
  if (extent) extent->verbatim = false;
  return extent;
}

/// The box's bytes, row-major: in place if possible, else produced into `scratch`.
const std::byte* fetch(const Step& step, const Box& box, Worker& worker, Scratch& scratch);

/// `fetch`, for a costly step of which several others ask for the same box, one after another. The
/// bytes are valid until the next call.
const std::byte* fetch_remembered(const Step& step, const Box& box, Worker& worker);

/// `produce`, to a destination with any strides.
void produce_strided(const Step& step, const Box& box, std::byte* out, const Strides& out_strides,
                     Worker& worker);

/// Strides in elements, turned into axes over the dtype's blocks.
std::vector<kernels::CopyAxis> copy_axes(const DTypeInfo& type, const Shape& shape,
                                         const Strides& in, const Strides& out);

void copy_values(const DTypeInfo& type, const Shape& shape, const std::byte* in,
                 const Strides& in_strides, std::byte* out, const Strides& out_strides);

}  // namespace loadstone::engine
