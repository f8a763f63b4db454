#include "binding.h"

namespace loadstone::python {
namespace {

/// The package's `_scope.Wanted`.
using Wanted =
    std::tuple<std::optional<Shape>, std::optional<std::string>, std::optional<std::string>, bool>;

nb::object get(const Scope& self, std::string_view name, const Wanted& wanted, bool paired_fp4) {
  const auto& [shape, dtype, device, raw] = wanted;
  const ExpectedShape expected = shape ? ExpectedShape(*shape) : std::nullopt;
  GetOptions options;
  if (dtype) options.dtype = parse_dtype(*dtype);
  if (device) options.device = parse_device(*device);
  return to_array(without_gil([&, as_stored = raw] {
                    return as_stored ? self.get_raw(name, expected)
                                     : self.get(name, expected, options);
                  }),
                  paired_fp4);
}

/// A constructor that the library can call without the GIL.
auto constructor(const nb::callable& make) {
  return [&make](const Scope& scope) {
    const Gil gil;
    return share(call(make, Scope(scope)));
  };
}

}  // namespace

void bind_scope(nb::module_& module) {
  nb::class_<Scope>(module, "Scope")
      .def_static("over",
                  [](const Checkpoint& checkpoint, nb::handle given) {
                    const LoadOptions options = load_options(given);
                    return without_gil([&] { return Scope(checkpoint, options); });
                  })
      .def("below", [](const Scope& self, std::string_view part) { return self / part; })
      .def("prefix", [](const Scope& self) { return self.prefix(); })
      .def("contains", &Scope::contains)
      .def("info",
           [](const Scope& self, std::string_view name) { return to_fields(self.info(name)); })
      .def("names", &Scope::names)
      .def("get", get)
      .def("ignore",
           [](const Scope& self, const nb::object& which) {
             without_gil([&, picks = to_selector(which)] { self.ignore(picks); });
           })
      .def("unused", &Scope::unused, nb::call_guard<NoGil>())
      .def("check_all_used",
           [](const Scope& self, const nb::object& which) {
             without_gil([&, picks = to_selector(which)] { self.check_all_used(picks); });
           })
      .def("plan",
           [](const Scope& self, const nb::callable& make) {
             return without_gil([&] { return self.plan(constructor(make)); });
           })
      .def("bind", [](const Scope& self, const nb::callable& make) {
        const Shared model = without_gil([&] { return self.bind(constructor(make)); });
        return nb::borrow(model.get());
      });
}

}  // namespace loadstone::python
