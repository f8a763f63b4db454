#pragma once

#include <loadstone/loadstone.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>
#include <vector>

#include "gil.h"

// The module `loadstone._native`, which only the package itself uses. Every call into the library
// that may read, write or wait is made without the GIL, since the library's threads may need it.

namespace loadstone::python {

/// Messages and file names need not be UTF-8.
nb::str to_text(std::string_view bytes);

/// From `_options.Load` and `_options.Save`.
LoadOptions load_options(nb::handle options);
/// Issues it as a `CheckpointWarning`. It takes the GIL.
void issue_warning(const Warning& warning);
SaveOptions save_options(nb::handle options);
/// The function of either that `without_gil` takes, or None.
inline nb::object stop_check_in(nb::handle options) { return options.attr("check_stop"); }
/// From what `_options.limits` gives.
Limits to_limits(const nb::dict& given);

/// From what `_metadata.checked` gives, in which a native tensor stands for typed numbers.
Metadata to_metadata(const nb::dict& values);
/// Numbers become numpy scalars and arrays, and text that is not UTF-8 becomes bytes.
nb::dict to_dict(const Metadata& metadata);

/// A writable numpy array over a contiguous tensor's memory. numpy's FP4 and FP6 have a byte for
/// each value, so those are copied, unless `paired_fp4` asks for torch's two FP4 values in a byte.
/// Quantised blocks come as uint8, with the last axis in bytes. Off the cpu it is the tensor that
/// the framework allocated, or else an `OnDevice`.
nb::object to_array(const Tensor& tensor, bool paired_fp4);
/// From a framework's `allocate`, or None. The cpu's memory stays the library's.
Allocator to_allocator(nb::object allocate);

/// The fields of the package's `TensorInfo`.
nb::tuple to_fields(const TensorInfo& info);
/// The fields of the package's `Scaling`, or None.
nb::object to_fields(const std::optional<Scaling>& scaling);
/// Each warning's code and message.
nb::list to_list(const std::vector<Warning>& warnings);
/// From a list of globs, or a predicate on a tensor's fields.
Selector to_selector(const nb::object& which);

/// Each rule's glob and type.
using TensorTypeFields = std::vector<std::pair<std::string, std::string>>;
inline std::vector<TensorTypeRule> to_tensor_types(const TensorTypeFields& given) {
  std::vector<TensorTypeRule> rules;
  rules.reserve(given.size());
  for (const auto& [glob, type] : given) rules.push_back({glob, type});
  return rules;
}

/// From a list of names and a list of native tensors.
TensorMap to_tensor_map(const std::vector<std::string>& names, nb::handle tensors);

/// Paths cross as `os.fsencode` gives them.
inline std::filesystem::path path_from_bytes(nb::handle bytes) {
  const auto path = nb::borrow<nb::bytes>(bytes);
  return detail::path_from_utf8({path.c_str(), path.size()});
}
inline nb::bytes path_to_bytes(const std::filesystem::path& path) {
  return nb::bytes(detail::to_utf8(path).c_str());
}

/// From a path as bytes, a native tensor of bytes, a `_files.Reader` or a native checkpoint.
Input to_input(nb::handle source);
/// From a path as bytes, a `_files.Writer`, a `BytesOutput` or a `FileOutput`.
Output to_output(nb::handle destination);

void bind_arrays(nb::module_& module);
void bind_files(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_streams(nb::class_<Checkpoint>& checkpoint, nb::module_& module);
void bind_model_views(nb::class_<Checkpoint>& checkpoint);
void bind_model_weights(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_ranks(nb::module_& module);
void bind_scope(nb::module_& module);
void bind_writer(nb::module_& module);

}  // namespace loadstone::python
