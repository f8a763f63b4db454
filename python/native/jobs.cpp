// convert, verify and diff. Their results are the fields of the classes in `_job_results`.

#include <nanobind/stl/map.h>

#include "binding.h"

namespace loadstone::python {
namespace {

/// From `_options.Convert`.
ConvertOptions convert_options(nb::handle given) {
  ConvertOptions options;
  const auto read = [&]<class T>(const char* name, T& field) {
    field = nb::cast<T>(given.attr(name));
  };
  read("root", options.root);
  read("include", options.include);
  read("exclude", options.exclude);
  read("plain", options.plain);
  read("dequantize", options.dequantize);
  read("quantize", options.quantize);
  read("group_size", options.group_size);
  read("keep", options.keep);
  read("metadata", options.metadata);
  read("metadata_type", options.metadata_type);
  read("drop_metadata", options.drop_metadata);
  read("architecture", options.architecture);
  read("to", options.to);
  read("compress", options.compress);
  read("max_shard_size", options.max_shard_size);
  read("dry_run", options.dry_run);
  read("force", options.force);
  read("sync", options.sync);
  read("lora_scale", options.lora_scale);
  for (const nb::handle adapter : given.attr("lora")) {
    options.lora.push_back(path_from_bytes(nb::cast<nb::bytes>(adapter)));
  }
  const auto read_path = [&](const char* name, std::optional<std::filesystem::path>& field) {
    const nb::object path = given.attr(name);
    if (!path.is_none()) field = path_from_bytes(nb::cast<nb::bytes>(path));
  };
  read_path("tokenizer", options.tokenizer);
  read_path("base", options.base);
  read_path("mmproj", options.mmproj);
  read_path("imatrix", options.imatrix);
  read("size", options.size);
  options.tensor_type = to_tensor_types(nb::cast<TensorTypeFields>(given.attr("tensor_type")));
  for (const auto& [key, path] : nb::cast<nb::dict>(given.attr("metadata_file"))) {
    options.metadata_file[nb::cast<std::string>(key)] = path_from_bytes(nb::cast<nb::bytes>(path));
  }
  if (const nb::object dtype = given.attr("dtype"); !dtype.is_none()) {
    options.dtype = parse_dtype(nb::cast<std::string>(dtype));
  }
  for (const nb::handle rule : given.attr("rename")) {
    options.rename.push_back({nb::cast<std::string>(rule[0]), nb::cast<std::string>(rule[1])});
  }
  return options;
}

/// Runs a job with the options that all jobs have, which `common` gives as an `_options.Job`.
template <class Options, class Job>
auto run_job(Options options, nb::handle common, const Job& job) {
  options.format = nb::cast<std::string>(common.attr("format"));
  options.limits = to_limits(nb::cast<nb::dict>(common.attr("limits")));
  const nb::object check_stop = stop_check_in(common.attr("watching"));
  const LoadOptions watching = load_options(common.attr("watching"));
  options.threads = watching.threads;
  options.progress = watching.progress;
  options.on_warning = watching.on_warning;
  return without_gil([&] { return job(options); }, check_stop);
}

Input joined_input(const nb::list& sources) {
  std::vector<Input> inputs;
  for (const nb::handle source : sources) inputs.push_back(to_input(source));
  return inputs;
}

nb::object report_fields(const std::optional<QuantizationReport>& report) {
  if (!report) return nb::none();
  nb::list types;
  for (const auto& [type, tensors, weights] : report->types) {
    types.append(nb::make_tuple(to_text(type), tensors, weights));
  }
  nb::list fallbacks;
  for (const auto& [name, wanted, dtype, row_length] : report->fallbacks) {
    fallbacks.append(nb::make_tuple(name, to_string(wanted), to_string(dtype), row_length));
  }
  nb::list losses;
  for (const auto& [name, dtype, relative_error] : report->losses) {
    losses.append(nb::make_tuple(name, to_string(dtype), relative_error));
  }
  return nb::make_tuple(report->bits_per_weight, types, fallbacks, losses);
}

nb::tuple run_convert(const nb::list& sources, const nb::bytes& destination, nb::handle given,
                      nb::handle common) {
  const Input source = joined_input(sources);
  const std::filesystem::path path = path_from_bytes(destination);
  const ConvertResult result =
      run_job(convert_options(given), common,
              [&](const ConvertOptions& options) { return convert(source, path, options); });
  const auto to_paths = [](const std::vector<std::filesystem::path>& files) {
    nb::list paths;
    for (const std::filesystem::path& file : files) paths.append(path_to_bytes(file));
    return paths;
  };
  nb::list tensors;
  for (const TensorInfo& info : result.tensors) tensors.append(to_fields(info));
  return nb::make_tuple(to_paths(result.files), tensors, to_text(result.note),
                        to_paths(result.deleted), report_fields(result.quantization),
                        result.source_bytes);
}

nb::tuple run_verify(const nb::list& sources, nb::handle common) {
  const Input source = joined_input(sources);
  const VerifyResult result = run_job(VerifyOptions{}, common, [&](const VerifyOptions& options) {
    return verify(source, options);
  });
  nb::list problems;
  for (const std::string& problem : result.problems) problems.append(to_text(problem));
  nb::list non_finite;
  for (const auto& [name, nan, inf] : result.non_finite) {
    non_finite.append(nb::make_tuple(name, nan, inf));
  }
  return nb::make_tuple(result.ok, problems, non_finite, result.nan, result.inf,
                        result.tensor_count, result.bytes);
}

nb::tuple tensor_diff_fields(const TensorDiff& row) {
  const auto side = [](const std::shared_ptr<const TensorInfo>& info) {
    return info ? nb::object(to_fields(*info)) : nb::none();
  };
  const nb::object a = side(row.a);
  return nb::make_tuple(row.name, to_string(row.outcome), a, row.b == row.a ? a : side(row.b),
                        row.compared, row.different, row.first_index, row.max_absolute,
                        row.max_relative, to_text(row.reason), row.relative_error, row.cosine,
                        to_text(row.role), row.layer);
}

nb::list sum_fields(std::span<const DiffSum> sums) {
  nb::list rows;
  for (const DiffSum& sum : sums) {
    rows.append(nb::make_tuple(to_text(sum.layer_list), sum.layer, to_text(sum.role),
                               sum.tensor_count, sum.relative_error, sum.cosine));
  }
  return rows;
}

/// From `_options.Diff`.
DiffOptions diff_options(nb::handle given) {
  DiffOptions options{.atol = nb::cast<std::optional<double>>(given.attr("atol")),
                      .rtol = nb::cast<std::optional<double>>(given.attr("rtol")),
                      .as_model = nb::cast<bool>(given.attr("as_model")),
                      .sort = nb::cast<std::string>(given.attr("sort"))};
  if (const nb::object html = given.attr("html"); !html.is_none())
    options.html = path_from_bytes(html);
  return options;
}

nb::tuple run_diff(const nb::list& sources_a, const nb::list& sources_b, nb::handle given,
                   nb::handle common) {
  const Input a = joined_input(sources_a);
  const Input b = joined_input(sources_b);
  const DiffResult result = run_job(
      diff_options(given), common, [&](const DiffOptions& options) { return diff(a, b, options); });
  nb::list tensors;
  for (const TensorDiff& row : result.tensors) tensors.append(tensor_diff_fields(row));
  Metadata of_a;
  Metadata of_b;
  for (const MetadataDiff& row : result.metadata) {
    if (row.a) of_a[row.key] = *row.a;
    if (row.b) of_b[row.key] = *row.b;
  }
  nb::list sums;
  sums.append(sum_fields(std::vector{result.total, result.changed}));
  for (const auto* each : {&result.layers, &result.roles, &result.layer_roles})
    sums.append(sum_fields(*each));
  return nb::make_tuple(result.equal, tensors, to_dict(of_a), to_dict(of_b), sums, result.note);
}

}  // namespace

void bind_jobs(nb::module_& module) {
  module.def("convert", run_convert);
  module.def("verify", run_verify);
  module.def("diff", run_diff);
}

}  // namespace loadstone::python
