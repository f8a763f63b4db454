#include "formats/sets/side_files.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/align.h"
#include "core/messages.h"
#include "core/stop.h"
#include "formats/sets/names.h"
#include "formats/sets/trainer_runs.h"
#include "io/folder.h"
#include "loadstone/options.h"

namespace loadstone::formats {

void SideFiles::carry(const Path& name) {
  if (made.contains(name.text())) return;
  // A key in a bucket may hold what Windows reads as a way out of the folder.
  if (!is_plain_relative_path(name)) return unreadable.push_back(name);
  if ((folder / name).is_readable()) return names.push_back(name);
  // The model would not run without such a file, and opening it throws the cause.
  if (is_read_by_loaders(name.filename())) (folder / name).open();
  unreadable.push_back(name);
}

void SideFiles::add_streamed(const StreamedFiles& files) {
  for (const auto& [name, write] : files) {
    if (std::ranges::count(names, Path(name)) == 0) names.emplace_back(name);
    streamed.insert_or_assign(name, write);
  }
}

bool is_side_file(const std::string& name) {
  static const RE2 pattern(
      R"((?i)[^.].*\.(json|txt|md|py|jinja|ya?ml|model(\.v\d+)?|spm|tiktoken|vocab|bpe|codes))"
      R"(|LICEN[CS]E|NOTICE)",
      RE2::Latin1);
  return RE2::FullMatch(name, pattern) && !set_of_index(name);
}

bool is_read_by_loaders(const std::string& name) {
  static const RE2 pattern(
      R"((\w*config|chat_template|tokenizer|special_tokens_map|added_tokens|vocab|modules)\.json)"
      R"(|\w+\.(jinja|model)|(vocab|merges)\.txt)",
      RE2::Latin1);
  return RE2::FullMatch(name, pattern);
}

bool is_side_folder(const std::string& name) {
  static const RE2 pattern(R"(\d+_[A-Z]\w+|additional_chat_templates)");
  return RE2::FullMatch(name, pattern);
}

SideFiles find_side_files(const io::Place& from, std::string_view set, const Path& to,
                          MadeFiles made, const std::vector<std::string>& outdated,
                          const std::set<std::string, std::less<>>& withdrawn) {
  SideFiles files{from, {}, std::move(made)};
  for (const auto& [name, content] : files.made) files.names.emplace_back(name);
  if (from.empty()) return files;
  if (io::is_same_folder(from.path, to)) {
    std::ranges::copy_if(withdrawn, std::back_inserter(files.stale), [&](const std::string& name) {
      return !files.made.contains(name) && (from / name).exists();
    });
    return files;
  }
  const auto is_superseded = [&](const std::string& name) {
    return files.made.contains(name) || withdrawn.contains(name);
  };
  const auto leave_out = [&](const std::string& name) {
    if (!name.starts_with('.') && !io::is_same_folder(from.path / name, to)) {
      files.left_out.push_back(name);
    }
  };
  const io::FolderListing listing = from.list();
  for (const std::string& name : listing.files) {
    if (is_superseded(name) || is_trainer_state(name)) continue;
    // transformers takes a folder with this file for an adapter.
    const bool is_stray = name == "adapter_config.json" && !set.starts_with("adapter");
    if (is_side_file(name) && !is_stray && std::ranges::count(outdated, name) == 0) {
      files.carry(name);
    } else if (!has_weights_extension(name) && !set_of_index(name)) {
      leave_out(name);
    }
  }
  for (const std::string& folder : listing.folders) {
    if (!is_side_folder(folder)) {
      if (!is_trainer_state(folder)) leave_out(folder);
      continue;
    }
    for (const std::string& name : (from / folder).list().files) {
      const Path file = Path(folder) / name;
      if (!name.starts_with('.') && !is_superseded(file)) files.carry(file);
    }
  }
  return files;
}

std::vector<std::string> side_file_names(const Description& model, const Path& subfolder) {
  std::set<std::string> names(model.deferred_files.names.begin(), model.deferred_files.names.end());
  for (const auto& [name, content] : model.made_files) names.insert(name);
  for (const auto& [name, folder] : model.borrowed_files) names.insert(name);
  std::erase_if(names, [&](const Path& name) { return name.parent_path() != subfolder; });
  const io::Place& top = model.model_folder;
  if (!top.empty() && (subfolder.empty() || (top / subfolder).is_folder())) {
    for (const std::string& file : (subfolder.empty() ? top : top / subfolder).list().files) {
      const std::string name = subfolder / file;
      if (!model.withdrawn_files.contains(name)) names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

std::string read_side_file(const Source& file, const Limits& limits) {
  check_limit(file.name(), "its size in bytes", file.size(), limits.metadata_bytes,
              "metadata_bytes");
  std::string content(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(content)));
  return content;
}

void copy_side_file(const SideFiles& files, const Path& name, const std::shared_ptr<Sink>& sink) {
  if (const auto streamed = files.streamed.find(name); streamed != files.streamed.end()) {
    return streamed->second(sink);
  }
  if (const auto made = files.made.find(name.text()); made != files.made.end()) {
    sink->write(0, std::as_bytes(std::span(made->second)));
  } else {
    const std::shared_ptr<const Source> file = (files.folder / name).open();
    std::vector<std::byte> piece;
    for (std::uint64_t offset = 0; offset < file->size(); offset += piece.size()) {
      check_stop();
      piece.resize(std::min<std::uint64_t>(kMiB, file->size() - offset));
      file->read(offset, piece);
      sink->write(offset, piece);
    }
  }
  sink->commit();
}

}  // namespace loadstone::formats
