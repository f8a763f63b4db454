#include "formats/validate.h"

#include <algorithm>
#include <utility>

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

}  // namespace

void validate(const Source& source, Header& header, const Limits& limits) {
  check_limit(source.name(), "the number of tensors", header.tensors.size(), limits.tensors,
              "tensors");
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
  if (header.packed_from) check_packing(source, header);
  if (described > source.size()) fail_truncated(source, "the header describes", described);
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
