#pragma once

#include "commands/commands.h"

namespace loadstone::cli {

/// A line for each tensor that differs, by name, and the metadata. Scripts read this form.
void write_diff_list(const DiffResult& result);

/// For people: the errors of the tensors, and their sums, which a terminal gets as a heat map.
/// Unless the rows are sorted, a terminal gets only those that differ most.
void write_diff_report(const DiffResult& result, bool is_sorted);

void write_diff_json(const DiffResult& result);

}  // namespace loadstone::cli
