#include "binding.h"

namespace loadstone::python {
namespace {

using Names = std::vector<std::string>;
using SliceFields = std::tuple<std::int64_t, std::optional<std::int64_t>, std::int64_t, bool>;

Checkpoint open_sources(const nb::list& sources, std::string format, const nb::dict& limits,
                        bool verify_checksums, nb::handle check_stop) {
  std::vector<Input> inputs;
  for (const nb::handle source : sources) inputs.push_back(to_input(source));
  const OpenOptions options{
      std::move(format), to_limits(limits), verify_checksums, {}, issue_warning};
  return without_gil([&] { return open(inputs, options); }, check_stop);
}

void bind_contents(nb::class_<Checkpoint>& type) {
  type.def("__len__", &Checkpoint::size)
      .def("contains", &Checkpoint::contains)
      .def("name", [](const Checkpoint& self) { return to_text(self.name()); })
      .def("side_file",
           [](const Checkpoint& self, std::string_view name) -> nb::object {
             const auto file = without_gil([&] { return self.side_file(name); });
             if (!file) return nb::none();
             return nb::bytes(file->content.data(), file->content.size());
           })
      .def("format", &Checkpoint::format)
      .def("metadata", [](const Checkpoint& self) { return to_dict(self.metadata()); })
      .def("info",
           [](const Checkpoint& self, std::string_view name) { return to_fields(self.info(name)); })
      .def("infos",
           [](const Checkpoint& self) {
             nb::list all;
             for (const TensorInfo& info : self.infos()) all.append(to_fields(info));
             return all;
           })
      .def("names",
           [](const Checkpoint& self) {
             nb::list all;
             for (const TensorInfo& info : self.infos()) all.append(info.name);
             return all;
           })
      .def("sources",
           [](const Checkpoint& self) {
             nb::list all;
             for (const std::string& name : self.sources()) {
               all.append(nb::bytes(name.data(), name.size()));
             }
             return all;
           })
      .def("file_versions",
           [](const Checkpoint& self) {
             nb::dict all;
             for (const auto& [file, version] : self.file_versions()) {
               all[nb::bytes(file.c_str())] = nb::bytes(version.data(), version.size());
             }
             return all;
           })
      .def("unknown_classes",
           [](const Checkpoint& self) {
             nb::list all;
             for (const std::string& name : self.unknown_classes()) all.append(to_text(name));
             return all;
           })
      .def("warnings", [](const Checkpoint& self) { return to_list(self.warnings()); });
}

void bind_name_views(nb::class_<Checkpoint>& type) {
  type.def("select", &Checkpoint::select)
      .def("filter",
           [](const Checkpoint& self, const nb::object& which) {
             return without_gil([&, picks = to_selector(which)] { return self.filter(picks); });
           })
      .def("rename_by_function",
           [](const Checkpoint& self, const nb::callable& renamer) {
             return self.rename([&](const std::string& name) {
               return nb::cast<std::optional<std::string>>(call(renamer, name));
             });
           })
      .def("rename_by_rules", [](const Checkpoint& self,
                                 const std::vector<std::pair<std::string, std::string>>& pairs) {
        std::vector<RenameRule> rules;
        rules.reserve(pairs.size());
        for (const auto& [pattern, replacement] : pairs) rules.push_back({pattern, replacement});
        return without_gil([&] { return self.rename(rules); });
      });
}

void bind_value_views(nb::class_<Checkpoint>& type) {
  type.def("slice",
           [](const Checkpoint& self, const nb::object& which,
              const std::vector<SliceFields>& axes) {
             Slices slices;
             for (const auto& [start, stop, step, drop] : axes) {
               slices.push_back({start, stop, step, drop});
             }
             return without_gil(
                 [&, picks = to_selector(which)] { return self.slice(picks, slices); });
           })
      .def("transpose",
           [](const Checkpoint& self, const nb::object& which, int a, int b) {
             return without_gil(
                 [&, picks = to_selector(which)] { return self.transpose(picks, a, b); });
           })
      .def("byteswap", [](const Checkpoint& self,
                          const nb::object& which) { return self.byteswap(to_selector(which)); })
      .def("concat",
           [](const Checkpoint& self, const std::vector<std::pair<std::string, Names>>& named_parts,
              int axis, bool stack) {
             std::vector<Concat> groups;
             groups.reserve(named_parts.size());
             for (const auto& [name, parts] : named_parts)
               groups.push_back({name, parts, axis, stack});
             return without_gil([&] { return self.concat(groups); });
           })
      .def("cast",
           [](const Checkpoint& self, std::string_view dtype) {
             return without_gil([&] { return self.cast(parse_dtype(dtype)); });
           })
      .def("cast_some",
           [](const Checkpoint& self, std::string_view dtype, const nb::object& which) {
             return without_gil(
                 [&, picks = to_selector(which)] { return self.cast(parse_dtype(dtype), picks); });
           })
      .def("cast_each",
           [](const Checkpoint& self,
              const std::vector<std::pair<std::string, std::string>>& pairs) {
             std::map<std::string, DType> dtypes;
             for (const auto& [name, dtype] : pairs) dtypes[name] = parse_dtype(dtype);
             return without_gil([&] { return self.cast_tensors(dtypes); });
           })
      .def("cast_one", [](const Checkpoint& self, std::string_view name, std::string_view dtype) {
        return without_gil([&] { return self.cast_tensor(name, parse_dtype(dtype)); });
      });
}

nb::dict load_all(const Checkpoint& self, nb::handle given, bool paired_fp4) {
  const LoadOptions options = load_options(given);
  TensorMap tensors = without_gil([&] { return self.load(options); }, stop_check_in(given));
  nb::dict arrays;
  // Files mostly hold their tensors in the order of their names, which saves the search.
  auto next = tensors.begin();
  for (const TensorInfo& info : self.infos()) {
    if (next == tensors.end() || next->first != info.name) next = tensors.find(info.name);
    if (next == tensors.end()) continue;  // The scales of a weight that was decoded.
    arrays[nb::cast(info.name)] = to_array(next->second, paired_fp4);
    next = tensors.erase(next);
  }
  // Decoding has renamed these, as it does GPTQ's weights.
  for (const auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_array(tensor, paired_fp4);
  return arrays;
}

void bind_loads(nb::class_<Checkpoint>& type) {
  type.def("load", load_all)
      .def("load_one",
           [](const Checkpoint& self, std::string_view name, nb::handle given, bool paired_fp4) {
             const LoadOptions options = load_options(given);
             const auto load = [&] { return self.load(name, options); };
             return to_array(without_gil(load, stop_check_in(given)), paired_fp4);
           })
      .def("load_into",
           [](const Checkpoint& self, const Names& names, nb::handle tensors, nb::handle given) {
             const LoadOptions options = load_options(given);
             const TensorMap destinations = to_tensor_map(names, tensors);
             without_gil([&] { self.load_into(destinations, options); }, stop_check_in(given));
           });
}

}  // namespace

nb::tuple to_fields(const TensorInfo& info) {
  nb::list shape;
  for (const std::int64_t dimension : info.shape) shape.append(dimension);
  const auto& at = info.location;
  return nb::make_tuple(info.name, info.dtype_name(), nb::tuple(shape), info.bytes,
                        at ? nb::cast(at->source) : nb::none(),
                        at ? nb::cast(at->offset) : nb::none(),
                        info.quantization.empty() ? nb::none() : nb::cast(info.quantization));
}

nb::list to_list(const std::vector<Warning>& warnings) {
  nb::list all;
  for (const Warning& warning : warnings) {
    all.append(nb::make_tuple(static_cast<int>(warning.code), to_text(warning.message)));
  }
  return all;
}

Selector to_selector(const nb::object& which) {
  if (nb::isinstance<nb::list>(which)) return nb::cast<Names>(which);
  return [predicate = share(which)](const TensorInfo& info) {
    const Gil gil;
    return nb::cast<bool>(call(predicate.get(), to_fields(info)));
  };
}

void bind_checkpoint(nb::module_& module) {
  nb::class_<Checkpoint> type(module, "Checkpoint");
  bind_contents(type);
  bind_name_views(type);
  bind_value_views(type);
  bind_loads(type);
  bind_model_views(type);
  bind_streams(type, module);
  module.def("open", open_sources);
  module.def(
      "average",
      [](const std::vector<Checkpoint>& checkpoints, const std::vector<double>& weights,
         const std::optional<std::string>& dtype) {
        const AverageOptions options{weights,
                                     dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt};
        return without_gil([&] { return average(checkpoints, options); });
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("open_tensors", [](const Names& names, nb::handle tensors) {
    return open(to_tensor_map(names, tensors)).select(names);
  });
}

}  // namespace loadstone::python
