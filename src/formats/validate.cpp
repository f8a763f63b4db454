#include "formats/validate.h"

#include <simdjson.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/box.h"
#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone::formats {
namespace {

std::uint64_t begin_of(const TensorInfo& tensor) { return tensor.location->offset; }
std::uint64_t end_of(const TensorInfo& tensor) { return begin_of(tensor) + tensor.bytes; }

void check_size(const Source& source, const TensorInfo& tensor) {
  std::uint64_t needed = tensor.bytes;
  try {
    if (tensor.dtype == DType::Unknown) {
      element_count(tensor.shape);
    } else {
      needed = byte_count(tensor.dtype, tensor.shape);
    }
  } catch (const Error& error) {
    fail_malformed(source, tensor, error.what());
  }
  if (needed != tensor.bytes) {
    fail_malformed(source, tensor,
                   fmt::format("{} {} takes {} bytes, but its range has {}", tensor.dtype_name(),
                               to_string(tensor.shape), grouped(needed), grouped(tensor.bytes)));
  }
  if (end_of(tensor) < begin_of(tensor)) {
    fail_malformed(source, tensor,
                   fmt::format("{} bytes at offset {} overflow", grouped(tensor.bytes),
                               grouped(begin_of(tensor))));
  }
}

[[noreturn]] void fail_overlap(const Source& source, const TensorInfo& first,
                               const TensorInfo& second) {
  if (first.name == second.name) {
    fail(ErrorCode::DuplicateName, "{}: the name {} occurs twice: at byte {} and at byte {}",
         source.name(), in_quotes(first.name), grouped(begin_of(first)), grouped(begin_of(second)));
  }
  fail_malformed(
      source, second,
      fmt::format("its bytes {} to {} overlap those of {}, {} to {}", grouped(begin_of(second)),
                  grouped(end_of(second)), in_quotes(first.name), grouped(begin_of(first)),
                  grouped(end_of(first))));
}

void check_packing(const Source& source, Header& header) {
  const auto warn = [&](const std::string& fault) {
    header.warnings.push_back({WarningCode::Nonstandard, source.name() + ": " + fault});
  };
  std::uint64_t covered_to = *header.packed_from;
  std::uint64_t unused = 0;
  const TensorInfo* previous = nullptr;
  for (const TensorInfo& tensor : header.tensors) {
    if (previous != nullptr && begin_of(tensor) < covered_to) {
      fail_overlap(source, *previous, tensor);
    }
    unused += begin_of(tensor) - covered_to;
    covered_to = end_of(tensor);
    previous = &tensor;
  }
  if (unused != 0) warn(grouped(unused) + " bytes between the tensors belong to none of them");
  if (covered_to < source.size()) {
    warn(grouped(source.size() - covered_to) + " extra bytes after the last tensor");
  }
}

void check_packed_tensors(const Source& source, Header& header, const Limits& limits) {
  std::uint64_t described = 0;
  for (const TensorInfo& tensor : header.tensors) {
    check_rank(source, tensor.name, tensor.shape.size(), limits);
    check_size(source, tensor);
    described = std::max(described, end_of(tensor));
  }
  const auto position = [](const TensorInfo& tensor) {
    return std::pair(begin_of(tensor), tensor.bytes);
  };
  if (!std::ranges::is_sorted(header.tensors, {}, position)) {
    std::ranges::stable_sort(header.tensors, {}, position);
  }
  check_packing(source, header);
  if (described > source.size()) fail_truncated(source, "the header describes", described);
}

/// The bytes from the tensor's first value to its last. Throws if that overflows.
std::uint64_t reach_of(const TensorInfo& tensor, const Strides& strides) {
  if (strides.empty()) return tensor.bytes;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    last += element_count({tensor.shape[axis] - 1, strides[axis]});
    element_count({last});
  }
  return bytes_of(dtype_info(tensor.dtype), last + 1);
}

void check_layout(const Source& source, TensorInfo& tensor, Layout& layout) {
  std::uint64_t reach = layout.room;
  try {
    const std::int64_t count = element_count(tensor.shape);
    if (count == 0 || (!layout.strides.empty() && is_dense(whole(tensor.shape), layout.strides))) {
      layout.strides.clear();
    }
    const bool is_known = tensor.dtype != DType::Unknown;
    tensor.bytes = is_known ? byte_count(tensor.dtype, tensor.shape) : layout.room;
    reach = reach_of(tensor, layout.strides);
  } catch (const Error& error) {
    fail_malformed(source, tensor, error.what());
  }
  if (reach > layout.room || (layout.fills_room && reach != layout.room)) {
    fail_malformed(
        source, tensor,
        fmt::format("{} {}{} takes {} bytes, but {} are there for it", tensor.dtype_name(),
                    to_string(tensor.shape),
                    layout.strides.empty() ? "" : " with strides " + to_string(layout.strides),
                    grouped(reach), grouped(layout.room)));
  }
  if (reach == 0) layout = {layout.source, std::min(layout.offset, layout.source->size())};
  if (layout.offset + reach < reach) fail_malformed(source, tensor, "its offset overflows");
  if (dtype_info(tensor.dtype).alignment == 1) layout.big_endian = false;
  layout.room = reach;
}

Layouts check_layouts(std::span<const std::shared_ptr<const Source>> sources, Header& header,
                      const Limits& limits) {
  const Source& source = *sources.front();
  std::map<const Source*, std::size_t> index_of;
  for (const auto& each : sources) index_of.emplace(each.get(), index_of.size());
  std::map<const Source*, std::uint64_t> described;
  Layouts special;
  for (std::size_t i = 0; i < header.tensors.size(); ++i) {
    TensorInfo& tensor = header.tensors[i];
    Layout& layout = header.layouts[i];
    if (!simdjson::validate_utf8(tensor.name))
      fail_malformed(source, tensor, "its name is not UTF-8");
    check_rank(source, tensor.name, tensor.shape.size(), limits);
    check_layout(source, tensor, layout);
    if (layout.offset + layout.room > layout.source->size()) {
      std::uint64_t& end = described[layout.source.get()];
      end = std::max(end, layout.offset + layout.room);
    }
    const auto index = index_of.find(layout.source.get());
    if (index != index_of.end() && layout.is_verbatim()) {
      tensor.location = Location{index->second, layout.offset};
    }
    if (!tensor.location || layout.checksum) special.emplace(tensor.name, layout);
  }
  for (const auto& [short_source, end] : described) {
    fail_truncated(*short_source, "the header describes", end);
  }
  return special;
}

}  // namespace

Layouts validate(std::span<const std::shared_ptr<const Source>> sources, Header& header,
                 const Limits& limits) {
  check_limit(sources.front()->name(), "the number of tensors", header.tensors.size(),
              limits.tensors, "tensors");
  if (!header.packed_from) return check_layouts(sources, header, limits);
  check_packed_tensors(*sources.front(), header, limits);
  return {};
}

void check_nesting(const Source& source, std::string_view what, std::uint64_t depth,
                   const Limits& limits) {
  constexpr std::uint64_t kDeepestForTheStack = 1000;
  if (depth <= std::min(limits.nesting, kDeepestForTheStack)) return;
  const std::string subject = fmt::format("the nesting of {}", what);
  check_limit(source.name(), subject, depth, limits.nesting, "nesting");
  fail(ErrorCode::Unsupported, "{}: {} is {}, and no limit allows more than {}", source.name(),
       subject, grouped(depth), grouped(kDeepestForTheStack));
}

void check_rank(const Source& source, std::string_view tensor, std::uint64_t rank,
                const Limits& limits) {
  if (rank <= limits.rank) return;
  check_limit(source.name(), "the rank of " + in_quotes(tensor), rank, limits.rank, "rank");
}

void fail_truncated(const Source& source, std::string_view claim, std::uint64_t size) {
  fail(ErrorCode::Truncated, "{}: truncated: {} {} bytes, the file has {}; download it again",
       source.name(), claim, grouped(size), grouped(source.size()));
}

void fail_malformed(const Source& source, const TensorInfo& tensor, std::string_view fault) {
  fail(ErrorCode::Malformed, "{}: tensor {}: {}", source.name(), in_quotes(tensor.name), fault);
}

}  // namespace loadstone::formats
