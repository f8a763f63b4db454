#include "formats/sets/destination.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "io/store.h"

namespace loadstone::formats {
namespace {

[[noreturn]] void fail_unwritable(const Path& path, std::string_view kind) {
  fail(ErrorCode::InvalidArgument, "{}: this version cannot write {} files; use {}", path.text(),
       kind, all_formats().front().extensions.front());
}

/// Null if the extension is none of a format's, and was not meant to be one.
const Format* format_by_extension(const Path& path) {
  const std::string extension = to_lower(path.extension());
  for (const Format& format : all_formats()) {
    if (std::ranges::count(format.extensions, extension) != 0) return &format;
  }
  if (is_weights_extension(extension)) fail_unwritable(path, extension);
  for (const Format& format : all_formats()) {
    const std::string_view usual = format.extensions.front();
    if (edit_distance(usual, extension) > usual.size() / 4) continue;
    fail(ErrorCode::InvalidArgument,
         "{}: did you mean {}? For a folder of this name, end it with a slash", path.text(), usual);
  }
  if (set_of_index(path.filename())) {
    fail(ErrorCode::InvalidArgument,
         "{}: an index is written with its shards; save to their folder with a shard size",
         path.text());
  }
  return nullptr;
}

/// PEFT, diffusers and Mistral's tools each look for a name of their own.
std::string name_in_folder(const Format& format, std::string_view source_set) {
  const Path set = without_variant(source_set);
  const std::string own = set.stem() += Path(format.name_in_folder).extension();
  return is_standard_set_name(own) ? own : std::string(format.name_in_folder);
}

}  // namespace

Destination resolve_destination(const Path& path, std::string_view named_format,
                                std::string_view source_set) {
  if (path.empty()) fail(ErrorCode::InvalidArgument, "the path to save to is empty");
  if (const std::string scheme = path.scheme(); !scheme.empty()) {
    fail(ErrorCode::InvalidArgument,
         "nothing can be saved to {}://; save to a path, and upload that", scheme);
  }
  if (const std::string name = path.filename(); name != ".." && !io::system::is_plain_name(name)) {
    fail(ErrorCode::InvalidArgument, "{}: this system allows no such name for a file or a folder",
         path.text());
  }
  const Format* format = named_format.empty() ? nullptr : &format_named(named_format);
  if (path.has_filename() && !io::is_folder(path)) {
    if (format == nullptr) format = format_by_extension(path);
    if (format != nullptr && format->make_encoder == nullptr) fail_unwritable(path, format->name);
    if (format != nullptr) return {format, path.parent_path(), path.filename(), false};
    if (io::entry_exists(path)) {
      fail(ErrorCode::InvalidArgument,
           "{}: a path with no format's extension means a model folder, but this is a file",
           path.text());
    }
  }
  if (format == nullptr) format = &all_formats().front();
  if (format->name_in_folder.empty()) {
    fail(ErrorCode::InvalidArgument, "{}: {} is saved to a file, not to a model folder",
         path.text(), format->name);
  }
  return {format, path.has_filename() ? path : path.parent_path(),
          name_in_folder(*format, source_set), true};
}

}  // namespace loadstone::formats
