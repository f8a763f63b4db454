#include "engine/steps/step.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace loadstone::engine {

namespace {

void visit_unseen(const StepPtr& step, const std::function<void(const StepPtr&)>& visit,
                  std::unordered_set<const Step*>& seen) {
  if (!seen.insert(step.get()).second) return;
  for (const StepPtr& input : step->inputs()) visit_unseen(input, visit, seen);
  visit(step);
}

}  // namespace

Step::Step(DType dtype, Shape shape, std::vector<StepPtr> inputs)
    : type_(dtype_info(dtype)),
      shape_(std::move(shape)),
      inputs_(std::move(inputs)),
      has_first_pass_(std::ranges::any_of(inputs_, &Step::has_first_pass)) {}

void for_each_step(const StepPtr& step, const std::function<void(const StepPtr&)>& visit) {
  // Most tensors are a short chain, in which no step can come twice.
  if (step->inputs().size() > 1) {
    std::unordered_set<const Step*> seen;
    return visit_unseen(step, visit, seen);
  }
  if (!step->inputs().empty()) for_each_step(step->inputs().front(), visit);
  visit(step);
}

AxisOrder Step::storage_order() const {
  AxisOrder order(shape_.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

const std::byte* fetch(const Step& step, const Box& box, Worker& worker, Scratch& scratch) {
  if (const std::byte* in_place = step.peek(box, worker)) return in_place;
  std::byte* bytes = scratch.take(step.bytes(box));
  step.produce(box, bytes, worker);
  return bytes;
}

const std::byte* fetch_remembered(const Step& step, const Box& box, Worker& worker) {
  Worker::Remembered& last = worker.remembered;
  if (last.step != &step || last.box != box) {
    Scratch scratch(worker);  // The step's own inputs may be remembered while it works.
    const std::byte* bytes = fetch(step, box, worker, scratch);
    last.step = nullptr;
    last.bytes.assign(bytes, bytes + step.bytes(box));
    last.box = box;
    last.step = &step;
  }
  return last.bytes.data();
}

void produce_strided(const Step& step, const Box& box, std::byte* out, const Strides& out_strides,
                     Worker& worker) {
  const Shape shape = shape_of(box);
  if (is_dense(whole(shape), out_strides)) return step.produce(box, out, worker);
  Scratch scratch(worker);
  copy_values(step.type(), shape, fetch(step, box, worker, scratch), row_major_strides(shape), out,
              out_strides);
}

std::vector<kernels::CopyAxis> copy_axes(const DTypeInfo& type, const Shape& shape,
                                         const Strides& in, const Strides& out) {
  std::vector<kernels::CopyAxis> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (type.block_elements > 1 && axis + 1 == shape.size()) {
      axes.push_back({shape[axis] / type.block_elements, type.block_bytes, type.block_bytes});
    } else if (shape[axis] > 1) {
      axes.push_back({shape[axis], bytes_of(type, in[axis]), bytes_of(type, out[axis])});
    }
  }
  return axes;
}

void copy_values(const DTypeInfo& type, const Shape& shape, const std::byte* in,
                 const Strides& in_strides, std::byte* out, const Strides& out_strides) {
  kernels::copy_strided(in, out, copy_axes(type, shape, in_strides, out_strides), type.block_bytes);
}

}  // namespace loadstone::engine
