#include "binding.h"

namespace loadstone::python {
namespace {

using Declared = std::vector<std::tuple<std::string, std::string, Shape>>;

Writer declare(nb::handle destination, const Declared& declared, nb::handle given) {
  std::vector<TensorInfo> tensors;
  for (const auto& [name, dtype, shape] : declared) {
    tensors.push_back({name, parse_dtype(dtype), shape});
  }
  const SaveOptions options = save_options(given);
  const Output output = to_output(destination);
  return without_gil([&] { return Writer(output, std::move(tensors), options); });
}

}  // namespace

void bind_writer(nb::module_& module) {
  module.def("save", [](nb::handle destination, const Checkpoint& checkpoint, nb::handle given) {
    const SaveOptions options = save_options(given);
    const Output output = to_output(destination);
    without_gil([&] { save(output, checkpoint, options); }, stop_check_in(given));
  });
  nb::class_<Writer>(module, "Writer")
      .def_static("declare", declare)
      .def("order", &Writer::order)
      .def("needs_order", &Writer::needs_order)
      .def("files",
           [](const Writer& self) {
             nb::list paths;
             for (const auto& path : self.files()) paths.append(nb::bytes(path.c_str()));
             return paths;
           })
      .def("write", [](Writer& self,
                       const Checkpoint& tensors) { without_gil([&] { self.write(tensors); }); })
      .def("commit", [](Writer& self) { without_gil([&] { self.commit(); }); })
      .def(
          "discard", [](Writer& self) { const Writer discarded = std::move(self); },
          nb::call_guard<NoGil>());
}

}  // namespace loadstone::python
