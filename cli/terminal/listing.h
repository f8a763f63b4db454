#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "loadstone/tensor_info.h"
#include "terminal/table.h"

namespace loadstone::cli {

std::uint64_t total_bytes(std::span<const TensorInfo> infos);

/// `160 tensors, 548 MB`
std::string totals_text(std::span<const TensorInfo> infos);

/// The first columns of every table of tensors: name, dtype, shape and size.
std::vector<Table::Column> tensor_columns();
std::vector<std::string> tensor_cells(const TensorInfo& info);

/// A table in which tensors of one dtype and shape whose names differ only in numbers between dots
/// share a row: `layers.{0..27}.weight`. Expanding the braces gives exactly the names.
/// `cuts` is empty, or has a text for each tensor, which gets a column and must agree too.
Table folded_table(std::span<const TensorInfo> infos, std::span<const std::string> cuts = {});

}  // namespace loadstone::cli
