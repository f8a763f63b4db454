#include "loadstone/convert.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/components.h"
#include "io/wait_notices.h"
#include "loadstone/average.h"
#include "models/model.h"
#include "ops/convert/adapter_layouts.h"
#include "ops/convert/averaged_sources.h"
#include "ops/convert/components.h"
#include "ops/convert/metadata_edits.h"
#include "ops/convert/mmproj.h"
#include "ops/convert/names.h"
#include "ops/convert/outputs.h"
#include "ops/convert/quantization_report.h"
#include "ops/convert/steps.h"
#include "ops/convert/target.h"
#include "ops/convert/training_runs.h"
#include "ops/quantize.h"
#include "ops/tokenizer/with_tokenizer.h"
#include "schemes/ggml/ggml.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace ops {
namespace {

/// Refuses what is wrong with the options that only ggml's types take.
void check_ggml_usage(const Path& destination, const ConvertOptions& options) {
  if (options.size && (options.dequantize || options.quantize)) {
    fail(ErrorCode::InvalidArgument, "--size excludes --quantize and --dequantize");
  }
  const bool is_plain = options.quantize && schemes::is_plain_ggml_type(*options.quantize);
  std::string flag;
  if (is_plain) flag = "--quantize " + *options.quantize;
  if (!options.tensor_type.empty()) flag = "--tensor-type";
  if (options.imatrix) flag = "--imatrix";
  if (options.size) flag = "--size";
  if (flag.empty()) return;
  if (!quantizes(options)) {
    fail(ErrorCode::InvalidArgument, "{} needs --quantize or --size", flag);
  }
  if (resolve_target(destination, options).kind != ConvertTarget::Kind::Gguf) {
    fail(ErrorCode::InvalidArgument, "{} is for GGUF, and {} is no .gguf file{}", flag,
         destination.text(), is_plain ? "; --dtype is for any format" : "");
  }
}

/// Refuses the options that are wrong whatever the source holds.
void check_convert_usage(const Path& destination, const ConvertOptions& options) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw Error(ErrorCode::InvalidArgument, message);
  };
  const bool encodes_or_decodes = options.dequantize || quantizes(options);
  require(destination != "-", "convert cannot write to standard output; give a path");
  require(!(options.dequantize && options.quantize), "--quantize excludes --dequantize");
  require(options.keep.empty() || encodes_or_decodes || options.dtype,
          "--keep needs --dtype, --quantize or --dequantize");
  require(std::ranges::none_of(options.rename, &std::string::empty, &RenameRule::pattern),
          "a pattern of --rename is empty");
  if (options.quantize && !options.size) check_quantization_type(*options.quantize);
  check_metadata_usage(options);
  check_adapter_usage(options);
  check_base_usage(options);
  check_ggml_usage(destination, options);
  if (options.tokenizer) {
    require(!options.tokenizer->empty(), "--tokenizer needs a folder");
    require(resolve_target(destination, options).kind != ConvertTarget::Kind::OtherFile,
            "--tokenizer needs a destination that holds one: a model folder or a .gguf file");
  }
  if (options.mmproj) check_mmproj_usage(resolve_target(destination, options), options);
  if (options.group_size == 0) return;
  require(encodes_or_decodes, "--group-size needs --quantize or --dequantize");
  std::set<std::int64_t> sizes;
  for (const schemes::Scheme& scheme : schemes::all_schemes()) {
    sizes.insert(scheme.group_sizes.begin(), scheme.group_sizes.end());
  }
  if (sizes.contains(options.group_size)) return;
  std::vector<std::string> choices(sizes.size());
  std::ranges::transform(sizes, choices.begin(), grouped);
  fail(ErrorCode::InvalidArgument, "--group-size is {}, not {}", alternatives(choices),
       options.group_size);
}

TextAndTower apply_steps_to_source(const ModelAndAdapters& inputs, const ConvertTarget& target,
                                   const ConvertOptions& options, JobWarnings& warnings) {
  if (!engine::consists_of_components(inputs.model)) {
    return options.mmproj ? apply_steps_with_tower(inputs, target, options, warnings)
                          : TextAndTower{apply_steps(inputs, target, options, warnings)};
  }
  if (options.mmproj || options.tokenizer) {
    fail(ErrorCode::InvalidArgument, "{}: {} needs one model; give --root with one of {}",
         inputs.model.name(), options.mmproj ? "--mmproj" : "--tokenizer",
         listed(inputs.model.components()));
  }
  return {apply_steps_to_components(inputs, target, options, warnings)};
}

Checkpoint open_for_convert(const Input& source, const ConvertOptions& options) {
  return open(source, {.format = options.format, .limits = options.limits, .stop = options.stop});
}

TextAndTower plan_conversion(Checkpoint opened, const Path& destination, ConvertOptions options,
                             JobWarnings& warnings) {
  if (options.base) {
    const ConvertTarget target = resolve_target(destination, for_saving_adapter(options));
    const Checkpoint adapter = converted_adapter(opened, target, options, warnings);
    warnings.report_all_of(adapter);
    return {{adapter}};
  }
  warnings.report_all_of(opened);
  opened = enter_root_of_run(enter_root_component(opened, options), options);
  if (options.tokenizer) opened = with_config_for_run(opened, *options.tokenizer);
  Checkpoint picked =
      pick_tensors(options.architecture ? models::as_family(opened, *options.architecture) : opened,
                   options, warnings);
  if (options.tokenizer) picked = awaiting_chosen_tokenizer(picked);
  const ConvertTarget target = resolve_target(destination, options);
  TextAndTower views = apply_steps_to_source(open_adapters(picked, target, options, warnings),
                                             target, options, warnings);
  require_target_holds(target, views.text.view, options);
  check_leftover_files(target, views.text.view, options, warnings);
  warnings.report_all_of(views.text.view);
  if (views.tower) warnings.report_all_of(*views.tower);
  return views;
}

ConvertResult convert_opened(const Checkpoint& opened, const Path& destination,
                             const ConvertOptions& options, JobWarnings& warnings) {
  TextAndTower views = plan_conversion(opened, destination, options, warnings);
  ConvertResult result = write_converted(views, destination, for_saving_adapter(options), warnings);
  result.note = note_of_repacking(views.text.view);
  if (!result.note.empty() && !views.text.note.empty()) result.note += ' ';
  result.note += views.text.note;
  std::ranges::copy(views.text.view.infos(), std::back_inserter(result.tensors));
  if (views.tower) std::ranges::copy(views.tower->infos(), std::back_inserter(result.tensors));
  for (TensorInfo& info : result.tensors) info.location.reset();
  for (const TensorInfo& info : opened.infos()) result.source_bytes += info.bytes;
  return result;
}

}  // namespace
}  // namespace ops

ConvertResult convert(const Input& source, const std::filesystem::path& destination,
                      const ConvertOptions& options) {
  ops::check_convert_usage(destination, options);
  const StopScope scope(options.stop);  // The config and the tokenizer may come from a server.
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  return ops::convert_opened(ops::open_for_convert(source, options), destination, options,
                             warnings);
}

ConvertResult convert_average(const std::vector<Input>& sources, const std::vector<double>& weights,
                              const std::filesystem::path& destination,
                              const ConvertOptions& options) {
  ops::check_convert_usage(destination, options);
  if (options.base)
    fail(ErrorCode::InvalidArgument, "--base is for one adapter, and not for an average");
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  std::vector<Checkpoint> opened;
  opened.reserve(sources.size());
  for (const Input& source : sources) opened.push_back(ops::open_for_convert(source, options));
  const Checkpoint sum = ops::averaged_sources(
      std::move(opened), weights, ops::resolve_target(destination, options), options, warnings);
  ConvertOptions rest = options;
  rest.root.reset();
  rest.exclude.clear();
  return ops::convert_opened(sum, destination, rest, warnings);
}

}  // namespace loadstone
