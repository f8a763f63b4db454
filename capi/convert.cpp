// Converting a checkpoint, and reading the result.

#include <algorithm>

#include "stoppable.h"
#include "values.h"

struct loadstone_convert_result {
  const loadstone::ConvertResult result;
  const std::vector<std::string> files = as_utf8(result.files);
  const std::vector<std::string> deleted = as_utf8(result.deleted);

  static std::vector<std::string> as_utf8(const std::vector<std::filesystem::path>& paths) {
    std::vector<std::string> texts(paths.size());
    std::ranges::transform(paths, texts.begin(), loadstone::detail::to_utf8);
    return texts;
  }
};

namespace loadstone::capi {
namespace {

std::optional<std::string> optional_text(const char* given) {
  return given == nullptr ? std::nullopt : std::optional<std::string>(given);
}

std::optional<std::filesystem::path> optional_path(const char* given) {
  return given == nullptr ? std::nullopt : std::optional(detail::path_from_utf8(given));
}

/// Fills a map of metadata keys from two arrays. Messages call a value `what`.
void fill_by_key(auto& map, const char* const* keys, const char* const* values, std::size_t count,
                 const char* what) {
  const auto key_texts = texts(keys, count, "a metadata key");
  const auto value_texts = texts(values, count, what);
  for (std::size_t i = 0; i < count; ++i) map[key_texts[i]] = value_texts[i];
}

loadstone_open_options open_options_in(const loadstone_convert_options& c) {
  loadstone_open_options options{};
  options.size = sizeof options;
  options.format = c.format;
  options.limit_header_bytes = c.limit_header_bytes;
  options.limit_metadata_bytes = c.limit_metadata_bytes;
  options.limit_tensors = c.limit_tensors;
  options.limit_files = c.limit_files;
  options.limit_rank = c.limit_rank;
  options.limit_nesting = c.limit_nesting;
  options.progress = c.progress;
  options.user = c.user;
  return options;
}

/// The source's format is left out, since the source is opened beforehand.
ConvertOptions to_convert_options(const loadstone_convert_options& c, const Limits& limits) {
  ConvertOptions options{
      .root = optional_text(c.root),
      .include = texts(c.include, c.include_count, "a glob of include"),
      .exclude = texts(c.exclude, c.exclude_count, "a glob of exclude"),
      .plain = c.plain != 0,
      .dequantize = c.dequantize != 0,
      .dtype = to_optional_dtype(c.dtype),
      .quantize = optional_text(c.quantize),
      .group_size = c.group_size,
      .keep = texts(c.keep, c.keep_count, "a glob of keep"),
      .drop_metadata = texts(c.drop_metadata, c.drop_metadata_count, "a key of drop_metadata"),
      .to = optional_text(c.to).value_or(""),
      .compress = c.compress != 0,
      .max_shard_size = c.max_shard_size,
      .dry_run = c.dry_run != 0,
      .force = c.force != 0,
      .sync = c.no_sync == 0,
      .limits = limits,
      .threads = to_threads(c.threads),
      .progress = to_progress(c.progress, c.user),
      .on_warning = to_callback(c.on_warning, c.user),
      .architecture = optional_text(c.architecture),
      .tokenizer = optional_path(c.tokenizer),
      .base = optional_path(c.base),
      .mmproj = optional_path(c.mmproj)};
  for (const std::string& adapter : texts(c.lora, c.lora_count, "an adapter of lora"))
    options.lora.push_back(detail::path_from_utf8(adapter));
  if (c.lora_scale_count != 0) {
    const double* scales = &required(c.lora_scale, "lora_scale");
    options.lora_scale.assign(scales, scales + c.lora_scale_count);
  }
  const auto patterns = texts(c.rename_patterns, c.rename_count, "a pattern");
  const auto replacements = texts(c.rename_replacements, c.rename_count, "a replacement");
  for (std::size_t i = 0; i < c.rename_count; ++i) {
    options.rename.push_back({patterns[i], replacements[i]});
  }
  fill_by_key(options.metadata, c.metadata_keys, c.metadata_values, c.metadata_count,
              "a metadata value");
  fill_by_key(options.metadata_type, c.metadata_type_keys, c.metadata_type_names,
              c.metadata_type_count, "a metadata type");
  std::map<std::string, std::string> files;
  fill_by_key(files, c.metadata_file_keys, c.metadata_file_paths, c.metadata_file_count,
              "a metadata file");
  for (const auto& [key, file] : files) options.metadata_file[key] = detail::path_from_utf8(file);
  fill_ggml_options(options, c);
  return options;
}

}  // namespace
}  // namespace loadstone::capi

using namespace loadstone;
using namespace loadstone::capi;

loadstone_status loadstone_convert(const char* source, const char* destination,
                                   const loadstone_convert_options* options,
                                   loadstone_convert_result** out, loadstone_error* error) {
  return giving(out, error, [&] {
    const loadstone_convert_options given = taken(options);
    const loadstone_open_options opening = open_options_in(given);
    const ConvertOptions converting = to_convert_options(given, to_options(&opening).limits);
    const std::filesystem::path path = detail::path_from_utf8(text(destination, "destination"));
    return convert(open_stoppably(text(source, "source"), &opening, loadstone::open), path,
                   converting);
  });
}

void loadstone_convert_result_release(loadstone_convert_result* result) { delete result; }

const char* loadstone_convert_result_note(const loadstone_convert_result* result) {
  return result == nullptr || result->result.note.empty() ? nullptr : result->result.note.c_str();
}

const char* loadstone_convert_result_file(const loadstone_convert_result* result, size_t index) {
  if (result == nullptr || index >= result->result.files.size()) return nullptr;
  return result->files[index].c_str();
}

const char* loadstone_convert_result_deleted(const loadstone_convert_result* result, size_t index) {
  if (result == nullptr || index >= result->result.deleted.size()) return nullptr;
  return result->deleted[index].c_str();
}

size_t loadstone_convert_result_size(const loadstone_convert_result* result) {
  return result == nullptr ? 0 : result->result.tensors.size();
}

loadstone_status loadstone_convert_result_info_at(const loadstone_convert_result* result,
                                                  size_t index, loadstone_tensor_info* out,
                                                  loadstone_error* error) {
  return guarded(error,
                 [&] { give_info_at(required(result, "result").result.tensors, index, out); });
}
