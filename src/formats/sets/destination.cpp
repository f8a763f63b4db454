#include "formats/sets/destination.h"

#include "core/messages.h"
#include "core/strings.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "io/folder.h"

namespace loadstone::formats {
namespace {

/// Null if the extension is none of a format's, and was not meant to be one.
const Format* format_by_extension(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension().native());
  for (const Format& format : all_formats()) {
    if (format.extension == extension) return &format;
  }
  for (const Format& format : all_formats()) {
    if (edit_distance(format.extension, extension) > format.extension.size() / 4) continue;
    fail(ErrorCode::InvalidArgument,
         "{}: did you mean {}? For a folder of this name, end it with a slash", path.native(),
         format.extension);
  }
  if (is_weights_extension(extension)) {
    fail(ErrorCode::InvalidArgument, "{}: this version cannot write {} files; use {}",
         path.native(), extension, all_formats().front().extension);
  }
  if (set_of_index(path.filename())) {
    fail(ErrorCode::InvalidArgument,
         "{}: an index is written with its shards; save to their folder with a shard size",
         path.native());
  }
  return nullptr;
}

/// PEFT, diffusers and Mistral's tools each look for a name of their own.
std::string stem_in_folder(std::string_view source_set) {
  const std::string set = without_variant(source_set);
  const std::string stem = std::filesystem::path(set).stem();
  return is_standard_set_name(set) && stem != "pytorch_model" ? stem : "model";
}

}  // namespace

Destination resolve_destination(const std::filesystem::path& path, std::string_view named_format,
                                std::string_view source_set) {
  if (path.empty()) fail(ErrorCode::InvalidArgument, "the path to save to is empty");
  const Format* format = named_format.empty() ? nullptr : &format_named(named_format);
  if (path.has_filename() && !io::is_folder(path)) {
    if (format == nullptr) format = format_by_extension(path);
    if (format != nullptr) return {format, path.parent_path(), path.filename(), false};
    if (io::entry_exists(path)) {
      fail(ErrorCode::InvalidArgument,
           "{}: a path with no format's extension means a model folder, but this is a file",
           path.native());
    }
  }
  if (format == nullptr) format = &all_formats().front();
  return {format, path.has_filename() ? path : path.parent_path(),
          fmt::format("{}{}", stem_in_folder(source_set), format->extension), true};
}

}  // namespace loadstone::formats
