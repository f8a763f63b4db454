#include "ops/convert/mmproj.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "io/folder.h"
#include "ops/convert/quantized_tensors.h"
#include "ops/gguf/to_mmproj.h"

namespace loadstone::ops {
namespace {

void require_known_tower(const models::Model& model) {
  const std::string name = model.checkpoint().name();
  if (model.is_gguf()) {
    fail(
        ErrorCode::Unsupported,
        "{}: a GGUF model holds no vision tower for --mmproj; convert the folder that it came from",
        name);
  }
  const std::optional<formats::Settings>& config = model.config();
  const bool is_known = model.family() != nullptr && model.family()->tower != nullptr;
  const bool has_tensors = std::ranges::any_of(model.checkpoint().infos(), vision_tensors(model));
  if (is_known && has_tensors) return;
  if (is_known || !(has_tensors || (config && (*config)["vision_config"].is_set()))) {
    fail(ErrorCode::TensorNotFound, "{}: it has no vision tower for --mmproj to write", name);
  }
  std::vector<std::string> known;
  for (const models::Family& family : models::families()) {
    if (family.tower != nullptr) known.emplace_back(family.name);
  }
  fail(ErrorCode::Unsupported, "{}: --mmproj writes the vision tower of {}, and not that of {}",
       name, alternatives(known), in_quotes(model.architecture().value_or("")));
}

/// The tower is never quantised: it is small beside the text model, and few of its rows fill
/// ggml's blocks.
Checkpoint converted_tower(const models::Model& model, const ConvertOptions& options) {
  const Checkpoint& all = model.checkpoint();
  const Checkpoint decoded =
      all.filter(vision_tensors(model))
          .dequantize({.dtype = options.dtype.value_or(compute_dtype(all).value_or(DType::F32)),
                       .group_size = options.dequantize ? options.group_size : 0});
  const Checkpoint tower = to_mmproj(model, decoded);
  return options.dtype ? tower.cast(*options.dtype) : tower;
}

}  // namespace

bool is_same_entry(const Path& a, const Path& b) {
  // Neither may exist yet, and their file system may ignore case.
  return to_lower(a.filename()) == to_lower(b.filename()) &&
         io::is_same_folder(a.parent_path(), b.parent_path());
}

void check_mmproj_usage(const ConvertTarget& target, const ConvertOptions& options) {
  const Path& file = *options.mmproj;
  if (options.plain || options.root || !options.include.empty() || !options.rename.empty()) {
    fail(ErrorCode::InvalidArgument,
         "--mmproj excludes --plain, --root, --include and --rename, which make no model for "
         "llama.cpp");
  }
  if (target.kind != ConvertTarget::Kind::Gguf) {
    fail(ErrorCode::InvalidArgument, "--mmproj goes with a GGUF model, and {} is no .gguf file",
         target.path.text());
  }
  if (resolve_target(file, options).kind != ConvertTarget::Kind::Gguf) {
    fail(ErrorCode::InvalidArgument, "--mmproj {}: it is no .gguf file", file.text());
  }
  if (is_same_entry(file, target.path)) {
    fail(ErrorCode::InvalidArgument, "--mmproj {}: the text model goes to that file", file.text());
  }
}

TextAndTower apply_steps_with_tower(const ModelAndAdapters& inputs, const ConvertTarget& target,
                                    const ConvertOptions& options, JobWarnings& warnings) {
  require_known_tower(models::Model(inputs.model));
  // One adapter may change both parts, so it is merged before they are taken apart.
  const models::Model model(merged_model(inputs, options));
  const Checkpoint text = model.checkpoint().filter(!vision_tensors(model));
  return {apply_steps({text, {}}, target, options, warnings), converted_tower(model, options)};
}

}  // namespace loadstone::ops
