#include <loadstone/display.h>

#include <algorithm>

#include "binding.h"

namespace loadstone::python {

nb::str to_text(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace");
  return nb::borrow<nb::str>(checked(text));
}

namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception =
        call(import_module("loadstone._errors").attr("from_native"), static_cast<int>(error.code()),
             to_text(error.what()), error.system_code());
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

/// The fields of each `_architectures.Architecture`.
nb::list architecture_fields() {
  nb::list rows;
  for (const models::Architecture& each : models::architectures()) {
    rows.append(nb::make_tuple(each.name, each.title, each.kind,
                               nb::tuple(nb::cast(each.model_types)), each.gguf, each.has_mmproj,
                               each.loads_as_decoder, each.tensor_parallel));
  }
  return rows;
}

/// For `_notebook`.
void bind_display(nb::module_& module) {
  using Texts = std::vector<std::string>;
  module.def("fold_names", [](const Texts& names, const Texts& kinds) {
    std::vector<detail::FoldedName> folded =
        detail::fold_names(std::vector<std::string_view>(names.begin(), names.end()),
                           [&](std::size_t index) { return kinds.at(index); });
    std::ranges::sort(folded, detail::is_naturally_before, &detail::FoldedName::text);
    nb::list rows;
    for (const auto& [text, first, count] : folded) rows.append(nb::make_tuple(text, first, count));
    return rows;
  });
  module.def("escaped",
             [](const nb::bytes& text) { return detail::escaped({text.c_str(), text.size()}); });
  module.def("heat_scale", [](const std::vector<double>& errors) {
    const detail::HeatScale scale(errors);
    std::vector<double> heats;
    heats.reserve(errors.size());
    for (const double error : errors) heats.push_back(scale.heat_of(error));
    return std::tuple(scale.low, scale.high, heats);
  });
  module.def("size_text", detail::size_text);
}

void bind_basics(nb::module_& module) {
  module.def("has_cuda", [] { return LOADSTONE_HAS_CUDA != 0; });
  module.def("version", version);
  module.def("architectures", architecture_fields);
  module.def("parse_size", parse_size);
  module.def("dtype_name", [](std::string_view name) { return to_string(parse_dtype(name)); });
  module.def("long_dtype_name",
             [](std::string_view name) { return dtype_info(parse_dtype(name)).long_name; });
  module.def("reset_peak", reset_peak);
  module.def("memory", [] {
    const MemoryStats now = memory();
    return std::tuple(now.active, now.mapped, now.peak);
  });
}

}  // namespace
}  // namespace loadstone::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's macro.
  using namespace loadstone::python;
  // A checkpoint that a program still holds at exit is no fault of its own.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_basics(module);
  bind_display(module);
  bind_arrays(module);
  bind_files(module);
  bind_checkpoint(module);
  bind_jobs(module);
  bind_model_weights(module);
  bind_ranks(module);
  bind_scope(module);
  bind_writer(module);
}
