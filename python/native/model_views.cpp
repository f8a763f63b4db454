#include <loadstone/model_gguf.h>
#include <loadstone/model_names.h>
#include <loadstone/tensor_parallel.h>

#include "binding.h"

namespace loadstone::python {
namespace {

nb::object scaling_fields(const Checkpoint& self, std::string_view name) {
  return to_fields(without_gil([&] { return self.scaling(name); }));
}

Checkpoint merge_lora(const Checkpoint& self, const nb::bytes& path,
                      const std::optional<std::string>& dtype, double scale) {
  const std::filesystem::path name = path_from_bytes(path);
  const auto wanted = dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt;
  return without_gil([&] {
    return self.merge_lora(open_adapter(name, {.on_warning = issue_warning}).scaled(scale), wanted);
  });
}

/// A checkpoint that an earlier release pickled passes only the first three arguments.
Checkpoint quantize(const Checkpoint& self, std::string_view type, const nb::object& keep,
                    std::int64_t group_size, const std::optional<nb::bytes>& imatrix,
                    const TensorTypeFields& tensor_type, std::optional<std::uint64_t> size) {
  QuantizeOptions options{to_selector(keep), group_size, {}, to_tensor_types(tensor_type), size};
  if (imatrix) options.imatrix = path_from_bytes(*imatrix);
  return without_gil([&] { return self.quantize(type, options); });
}

/// A glob, an axis, and each segment's length and heads.
using RuleFields = std::tuple<std::string, int, std::vector<std::pair<std::int64_t, std::int64_t>>>;

/// With no rules, the model's own.
Checkpoint shard(const Checkpoint& self, int rank, int world_size,
                 const std::optional<std::vector<RuleFields>>& given) {
  return without_gil([&] {
    if (!given)
      return self.shard(rank, world_size, models::tensor_parallel_rules(self, world_size));
    std::vector<ShardRule> rules;
    for (const auto& [glob, axis, segments] : *given) {
      rules.push_back({glob, axis});
      for (const auto& [length, heads] : segments) rules.back().segments.push_back({length, heads});
    }
    return self.shard(rank, world_size, rules);
  });
}

}  // namespace

nb::object to_fields(const std::optional<Scaling>& scaling) {
  if (!scaling) return nb::none();
  return nb::make_tuple(scaling->mode, scaling->bits, nb::tuple(nb::cast(scaling->shape)),
                        nb::tuple(nb::cast(scaling->block)), scaling->scales,
                        scaling->biases.empty() ? nb::none() : nb::cast(scaling->biases),
                        nb::tuple(nb::cast(scaling->others)));
}

void bind_model_views(nb::class_<Checkpoint>& checkpoint) {
  checkpoint.def("scaling", scaling_fields)
      .def("dequantize",
           [](const Checkpoint& self, std::string_view dtype, const nb::object& keep,
              std::int64_t group_size) {
             const DequantizeOptions options{parse_dtype(dtype), to_selector(keep), group_size};
             return without_gil([&] { return self.dequantize(options); });
           })
      .def("quantize", quantize, nb::arg(), nb::arg(), nb::arg(), nb::arg().none() = nb::none(),
           nb::arg() = TensorTypeFields(), nb::arg().none() = nb::none())
      .def("merge_lora", merge_lora)
      .def("shard", shard)
      .def("with_names",
           [](const Checkpoint& self, const std::vector<std::string>& names) {
             return without_gil([&] { return models::with_names(self, names); });
           })
      .def(
          "to_gguf",
          [](const Checkpoint& self) { return without_gil([&] { return models::to_gguf(self); }); })
      .def("from_gguf", [](const Checkpoint& self) {
        return without_gil([&] { return models::from_gguf(self); });
      });
}

}  // namespace loadstone::python
