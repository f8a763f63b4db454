#include "engine/writing/files.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <ranges>
#include <utility>

#include "core/messages.h"
#include "formats/sets/leftovers.h"
#include "formats/sets/names.h"
#include "formats/sets/replaced_files.h"
#include "io/buffered_sink.h"
#include "io/folder.h"

namespace loadstone::engine {

namespace {

constexpr std::uint64_t kSharedBlock = io::FileSink::kSharedBlock;
/// Smaller tensors would leave the file in very many pieces.
constexpr std::uint64_t kLeastSharedBytes = 256 * kKiB;

void require_able(const formats::Format& format, const SaveOptions& options, std::size_t shards) {
  if (format.make_encoder == nullptr) {
    fail(ErrorCode::InvalidArgument, "this version cannot write {} files", format.name);
  }
  if (options.compress && !format.compresses) {
    fail(ErrorCode::InvalidArgument, "{} cannot be compressed; npz can", format.name);
  }
  if (shards > 1 && format.sharding == formats::Sharding::None) {
    fail(ErrorCode::InvalidArgument, "max_shard_size makes {} shards, and {} has none", shards,
         format.name);
  }
}

/// What the format can hold of the declared metadata. The keys of the rest go to `dropped`.
std::optional<Metadata> metadata_for(const formats::Format& format, const Declaration& declaration,
                                     bool is_model, std::vector<std::string>& dropped) {
  std::optional<Metadata> metadata = declaration.metadata;
  const bool is_safetensors = &format == &formats::all_formats().front();
  const std::string& source_format = declaration.source_format;
  if (is_safetensors && (is_model || (!source_format.empty() && source_format != format.name))) {
    if (!metadata) metadata.emplace();
    metadata->try_emplace("format", "pt");  // transformers looks for it.
  }
  if (!metadata) return metadata;
  std::erase_if(*metadata, [&](const auto& entry) {
    const auto& [key, value] = entry;
    if (format.holds_metadata != nullptr && format.holds_metadata(key, value)) return false;
    if (declaration.tied_away.contains(key)) {
      fail(ErrorCode::Unsupported, "{} has no metadata in which to record that {} is tied",
           format.name, in_quotes(key));
    }
    if (key != "format") dropped.push_back(key);  // That one describes the file, not the model.
    return true;
  });
  return metadata;
}

void warn_of_uncopied(const formats::SideFiles& files, std::vector<Warning>& warnings) {
  const auto warn_of = [&](std::string_view what, const std::vector<std::string>& names) {
    if (names.empty()) return;
    warnings.push_back({WarningCode::Ignored,
                        fmt::format("{}: {}: {}", files.folder.path.text(), what, listed(names))});
  };
  warn_of("these stay, though the model no longer goes with them; delete them", files.stale);
  warn_of("not copied", files.left_out);
  warn_of("not copied, since they are no files that can be read", files.unreadable);
}

}  // namespace

std::string name_of(const SaveTarget& target) {
  if (const auto* path = std::get_if<Path>(&target)) return *path;
  const auto& sink = std::get<std::shared_ptr<Sink>>(target);
  if (!sink) fail(ErrorCode::InvalidArgument, "the sink to save to is null");
  return sink->name();
}

OutputFiles::OutputFiles(const SaveTarget& target, const Declaration& declaration,
                         const SaveOptions& options) {
  if (declaration.components.empty()) {
    add_set(target, declaration, options);
    return;
  }
  const auto& folder = std::get<Path>(target);
  for (const Declaration& component : declaration.components) {
    io::require_folder_or_nothing(folder / component.subfolder);
    add_set(folder / component.subfolder / "", component, options);
  }
  plan_beside_components(folder, declaration.files_beside_components, options);
}

void OutputFiles::add_set(const SaveTarget& target, const Declaration& declaration,
                          const SaveOptions& options) {
  std::vector<Shard> shards = cut_into_shards(declaration.tensors, options.max_shard_size);
  std::optional<formats::Destination> destination;
  const formats::Format* format = &formats::all_formats().front();
  if (const auto* path = std::get_if<Path>(&target)) {
    destination = formats::resolve_destination(*path, options.format, declaration.source_set);
    format = destination->format;
  } else {
    given_sink_ = std::get<std::shared_ptr<Sink>>(target);
    if (!options.format.empty()) format = &formats::format_named(options.format);
  }
  format_name_ = format->name;
  try {
    if (given_sink_ && shards.size() > 1) {
      fail(ErrorCode::InvalidArgument,
           "max_shard_size makes {} shards, and only a path can hold more than one", shards.size());
    }
    require_able(*format, options, shards.size());
    const bool is_model = shards.size() > 1 || (destination && destination->is_model_folder);
    std::vector<std::string> dropped;
    make_encoders(shards, *format, declaration,
                  metadata_for(*format, declaration, is_model, dropped), options);
    if (!dropped.empty() && options.on_warning) {
      options.on_warning({WarningCode::Ignored,
                          fmt::format("{}: {} cannot hold this metadata, so it is left out: {}",
                                      name_of(target), format->name, listed(dropped))});
    }
  } catch (const Error& error) {
    fail_at(name_of(target), error);
  }
  if (destination) plan_set(shards, std::move(*destination), declaration, options);
  for (Shard& shard : shards) {
    shard.first = shard_of_.size();
    shard_of_.insert(shard_of_.end(), shard.count, shards_.size());
    shards_.push_back(std::move(shard));
  }
}

std::vector<OutputFiles::Shard> OutputFiles::cut_into_shards(const std::vector<TensorInfo>& tensors,
                                                             std::uint64_t max_shard_size) {
  std::vector<Shard> shards(1);
  std::uint64_t filled = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::uint64_t bytes = tensors[i].bytes;
    if (max_shard_size != 0 && filled != 0 && bytes != 0 && filled + bytes > max_shard_size) {
      shards.push_back({.first = i, .number = shards.size()});
      filled = 0;
    }
    filled += bytes;
    ++shards.back().count;
  }
  return shards;
}

void OutputFiles::make_encoders(std::span<Shard> shards, const formats::Format& format,
                                const Declaration& declaration,
                                const std::optional<Metadata>& metadata,
                                const SaveOptions& options) {
  // Opening refuses more, and a save must not make what cannot be opened.
  if (shards.size() > Limits{}.files) {
    fail(ErrorCode::LimitExceeded, "max_shard_size makes {} shards, above the limit of {}",
         grouped(shards.size()), grouped(Limits{}.files));
  }
  for (std::size_t i = 0; i < shards.size(); ++i) {
    Shard& shard = shards[i];
    shard.encoder = format.make_encoder(
        {.tensors = std::span(declaration.tensors).subspan(shard.first, shard.count),
         .metadata = metadata,
         .part = {i, shards.size(), declaration.tensors.size()},
         .compress = options.compress,
         .threads = options.threads});
  }
}

void OutputFiles::plan_set(std::span<Shard> shards, formats::Destination destination,
                           const Declaration& declaration, const SaveOptions& options) {
  formats::SetSaver::Plan plan;
  plan.sync = options.sync;
  plan.overwrite = options.overwrite;
  if (shards.size() == 1) {
    plan.index.shards.push_back(destination.set);
  } else {
    for (std::size_t i = 0; i < shards.size(); ++i) {
      plan.index.shards.push_back(formats::shard_name(destination.set, i + 1, shards.size()));
      for (const TensorInfo& tensor :
           std::span(declaration.tensors).subspan(shards[i].first, shards[i].count)) {
        plan.index.shard_of.emplace(tensor.name, i);
        plan.total_size += tensor.bytes;
      }
    }
  }
  formats::require_whole_set_replaced(destination, declaration.sources);
  const io::Place& from = declaration.model_folder;
  const bool in_place = destination.set == declaration.source_set &&
                        io::is_same_folder(from.path, destination.folder);
  if (declaration.made_files && (destination.is_model_folder || (!from.empty() && in_place))) {
    plan.side_files = formats::find_side_files(from, declaration.source_set, destination.folder,
                                               declaration.made_files(), declaration.outdated_files,
                                               declaration.withdrawn_files);
    plan.side_files.add_streamed(declaration.streamed_files);
  }
  std::vector<Warning> warnings = formats::leftover_weights(destination.folder, destination.set);
  warn_of_uncopied(plan.side_files, warnings);
  // Bare tensors are often saved beside a config that the caller has written for them.
  const bool brings_side_files =
      destination.is_model_folder && !plan.side_files.names.empty() &&
      (from.empty() || !io::is_same_folder(from.path, destination.folder));
  const Path folder = destination.folder;
  plan.destination = std::move(destination);
  formats::SetSaver& saver = savers_.emplace_back(std::move(plan));
  for (Shard& shard : shards) shard.saver = &saver;
  if (!options.on_warning) return;
  std::ranges::for_each(warnings, options.on_warning);
  if (brings_side_files) {
    std::ranges::for_each(formats::leftover_side_files(folder, saver.files()), options.on_warning);
  }
}

void OutputFiles::plan_beside_components(const Path& folder, const formats::SideFiles& files,
                                         const SaveOptions& options) {
  // With no weights, the set's name serves only to name the staging folder.
  beside_components_.emplace(formats::SetSaver::Plan{
      .destination = {.folder = folder, .set = "side-files", .is_model_folder = true},
      .index = {},
      .side_files = files,
      .sync = options.sync,
      .overwrite = options.overwrite});
  if (!options.on_warning) return;
  std::vector<Warning> warnings;
  warn_of_uncopied(files, warnings);
  std::ranges::for_each(warnings, options.on_warning);
  if (!files.folder.empty() && io::is_same_folder(files.folder.path, folder)) return;
  std::ranges::for_each(formats::leftovers_beside_components(folder, paths()), options.on_warning);
}

std::vector<const formats::SetSaver*> OutputFiles::all_savers() const {
  std::vector<const formats::SetSaver*> all;
  all.reserve(savers_.size() + 1);
  for (const formats::SetSaver& saver : savers_) all.push_back(&saver);
  if (beside_components_) all.push_back(&*beside_components_);
  return all;
}

std::vector<std::size_t> OutputFiles::order() const {
  std::vector<std::size_t> order;
  order.reserve(shard_of_.size());
  for (const Shard& shard : shards_) {
    for (const std::size_t index : shard.encoder->order()) order.push_back(shard.first + index);
  }
  return order;
}

std::vector<Path> OutputFiles::paths() const {
  std::vector<Path> paths;
  for (const auto* saver : all_savers())
    std::ranges::move(saver->files(), std::back_inserter(paths));
  return paths;
}

std::vector<Path> OutputFiles::deleted_paths() const {
  std::vector<Path> paths;
  for (const auto* saver : all_savers()) {
    std::ranges::move(saver->deleted_files(), std::back_inserter(paths));
  }
  return paths;
}

OutputFiles::Shard& OutputFiles::open(std::size_t index) {
  Shard& shard = shards_[index];
  if (!shard.sink) {
    // Whichever saver makes the folder removes it after a failure, and this one goes last.
    if (beside_components_) beside_components_->make_staging();
    const std::shared_ptr<io::FileSink> file =
        shard.saver != nullptr ? shard.saver->open_shard(shard.number) : nullptr;
    shard.file = file.get();
    shard.sink = std::make_unique<io::BufferedSink>(file ? file : given_sink_);
    shard.encoder->begin(*shard.sink);
  }
  return shard;
}

void OutputFiles::close(std::size_t index) {
  Shard& shard = open(index);
  shard.encoder->finish(*shard.sink);
  shard.sink->commit();
  shard.sink.reset();
  shard.is_closed = true;
}

void OutputFiles::write(std::size_t tensor, std::uint64_t offset,
                        std::span<const std::byte> bytes) {
  const Shard& shard = open(shard_of_[tensor]);
  shard.encoder->write(*shard.sink, tensor - shard.first, offset, bytes);
}

bool OutputFiles::may_share(std::size_t tensor, const Step& step) const {
  if (savers_.empty() || step.file() == nullptr ||
      std::cmp_less(bytes_of(step.type(), element_count(step.shape())), kLeastSharedBytes)) {
    return false;
  }
  const Shard& shard = shards_[shard_of_[tensor]];
  const std::optional<std::uint64_t> position = shard.encoder->position_of(tensor - shard.first);
  const std::optional<Extent> stored = step.extent(whole(step.shape()));
  return position && stored && stored->verbatim &&
         *position % kSharedBlock == stored->offset % kSharedBlock;
}

bool OutputFiles::share(std::size_t tensor, const Step& step) {
  const Extent stored = step.extent(whole(step.shape())).value_or(Extent{});
  const io::File& file = *step.file();
  const Shard& shard = open(shard_of_[tensor]);
  const std::uint64_t position = shard.encoder->position_of(tensor - shard.first).value_or(0);
  const std::uint64_t first = round_up(position, kSharedBlock) - position;
  const std::uint64_t end = round_down(position + stored.size - 1, kSharedBlock) - position;
  std::vector<std::byte> head(first);
  std::vector<std::byte> tail(stored.size - end);
  file.read(stored.offset, head);
  file.read(stored.offset + end, tail);
  if (!shard.file->share_blocks(position + first, file, stored.offset + first, end - first))
    return false;
  write(tensor, 0, head);
  write(tensor, end, tail);
  return true;
}

void OutputFiles::end_tensor(std::size_t tensor) {
  Shard& shard = shards_[shard_of_[tensor]];
  if (++shard.ended == shard.count && shards_.size() > 1) close(shard_of_[tensor]);
}

std::vector<OutputFiles::Reservation> OutputFiles::reserve(const Declaration& declaration) {
  std::vector<Reservation> places(shard_of_.size());
  for (std::size_t index = 0; index < shards_.size(); ++index) {
    const Shard& shard = shards_[index];
    for (std::size_t i = 0; i < shard.count; ++i) {
      const std::optional<std::uint64_t> position = shard.encoder->position_of(i);
      if (!position) {
        fail(ErrorCode::Unsupported, "{}: many ranks cannot write one {} file; save as safetensors",
             shard.saver->files().front().text(), format_name_);
      }
      places[shard.first + i].offset = *position;
    }
    shard.saver->always_stage();
    open(index);
    // Not every file system can reserve room, but a last byte gives any file its size.
    for (const std::size_t i : shard.encoder->order() | std::views::reverse) {
      const std::uint64_t bytes = declaration.tensors[shard.first + i].bytes;
      if (bytes == 0) continue;
      write(shard.first + i, bytes - 1, std::array{std::byte{0}});
      break;
    }
    close(index);
    const Path file = shard.saver->staged_path(shard.number);
    for (Reservation& place : std::span(places).subspan(shard.first, shard.count))
      place.file = file;
    // A file takes the mode of the one that it replaces.
    if (io::system::set_writable(file, true)) read_only_files_.push_back(file);
  }
  return places;
}

void OutputFiles::commit() {
  for (const Path& file : read_only_files_) io::system::set_writable(file, false);
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    if (!shards_[i].is_closed) close(i);
  }
  for (formats::SetSaver& saver : savers_) saver.stage();
  if (beside_components_) {
    beside_components_->stage();
    // One component must not be published if the next is going to be refused.
    for (const auto* saver : all_savers()) saver->check_destination();
  }
  for (formats::SetSaver& saver : savers_) saver.commit();
  if (beside_components_) beside_components_->commit();
}

}  // namespace loadstone::engine
