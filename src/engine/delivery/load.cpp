// Deliveries that are over when the call returns.

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <ranges>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/delivery/delivery.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Delivery;

std::vector<Tensor> load_all(const Checkpoint& checkpoint, const LoadOptions& options) {
  std::deque<Delivery::Pending> groups;
  Delivery delivery(checkpoint, options);
  delivery.start_all_tensors(groups);
  delivery.finish(groups);
  std::vector<Tensor> tensors = std::move(groups.front().tensors);
  for (Delivery::Pending& group : groups | std::views::drop(1)) {
    std::ranges::move(group.tensors, std::back_inserter(tensors));
  }
  return tensors;
}

/// True of a broadcast tensor. It errs on the safe side for axes that interleave.
bool may_overlap_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t length = tensor.shape()[axis];
    if (length > 1) axes.emplace_back(std::abs(tensor.strides()[axis]), length);
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [stride, length] : axes) {
    if (stride <= reach) return true;
    reach += stride * (length - 1);
  }
  return false;
}

void check_destination(const Catalog& catalog, std::size_t index, const Tensor& destination) {
  catalog.require_known(index);
  device::require_supported(destination.device());
  if (destination.shape() != catalog.info(index).shape) {
    fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, and the destination's is {}",
         catalog.describe(index), to_string(catalog.info(index).shape),
         to_string(destination.shape()));
  }
  if (may_overlap_itself(destination)) {
    fail(ErrorCode::InvalidArgument, "{}: the destination's strides {} make its values overlap",
         catalog.describe(index), to_string(destination.strides()));
  }
}

}  // namespace

TensorMap Checkpoint::load(const LoadOptions& options) const {
  const Checkpoint view = engine::in_dtype(*this, options);
  std::vector<Tensor> tensors = load_all(view, options);
  TensorMap named;
  for (const std::size_t index : view.catalog_->by_name()) {
    named.emplace_hint(named.end(), view.catalog_->info(index).name, std::move(tensors[index]));
  }
  return named;
}

Tensor Checkpoint::load(std::string_view name, const LoadOptions& options) const {
  const std::vector<std::string> names{std::string(name)};
  Checkpoint one = select(names);
  if (options.dtype) {
    const StopScope scope(options.stop);  // A scheme's config may come from a server.
    // Only the whole checkpoint knows which weight some scales belong to.
    one = (catalog_->is_part(catalog_->index_of(name)) ? *this : one)
              .cast_tensor(name, *options.dtype)
              .select(names);
  }
  return std::move(load_all(one, options).front());
}

void Checkpoint::load_into(const TensorMap& destinations, const LoadOptions& options) const {
  std::vector<std::pair<std::size_t, const Tensor*>> in_file_order;
  for (const auto& [name, destination] : destinations) {
    in_file_order.emplace_back(catalog_->index_of(name), &destination);
  }
  std::ranges::sort(in_file_order);

  const StopScope scope(options.stop);
  engine::Entries entries;
  LoadOptions planned = options;
  planned.device = {};
  for (const auto& [index, destination] : in_file_order) {
    const std::string& name = catalog_->info(index).name;
    const Checkpoint cast = select({name}).cast_tensor(name, destination->dtype());
    check_destination(Catalog::of(cast), 0, *destination);
    entries.add(Catalog::of(cast).info(0), Catalog::of(cast).step(0));
    if (destination->device().kind != DeviceKind::Cpu) planned.device = destination->device();
  }
  Delivery delivery(catalog_->view(std::move(entries)), planned);
  std::vector<engine::Job> jobs;
  for (std::size_t i = 0; i < in_file_order.size(); ++i) {
    const Tensor& destination = *in_file_order[i].second;
    if (destination.elements() == 0) continue;
    jobs.push_back({i, whole(delivery.catalog().step(i)->shape()), destination.data(),
                    destination.is_contiguous() ? Strides{} : destination.strides(),
                    delivery.uploader_to(destination.device())});
  }
  delivery.finish(*delivery.start(std::move(jobs)));
}

}  // namespace loadstone
