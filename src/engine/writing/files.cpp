#include "engine/writing/files.h"

#include <algorithm>
#include <utility>

#include "core/messages.h"
#include "formats/sets/leftovers.h"
#include "formats/sets/names.h"
#include "formats/sets/replaced_files.h"
#include "io/buffered_sink.h"
#include "io/folder.h"

namespace loadstone::engine {

namespace fs = std::filesystem;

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

}  // namespace

std::string name_of(const SaveTarget& target) {
  if (const auto* path = std::get_if<fs::path>(&target)) return *path;
  const auto& sink = std::get<std::shared_ptr<Sink>>(target);
  if (!sink) fail(ErrorCode::InvalidArgument, "the sink to save to is null");
  return sink->name();
}

OutputFiles::OutputFiles(const SaveTarget& target, const Declaration& declaration,
                         const SaveOptions& options) {
  cut_into_shards(declaration.tensors, options.max_shard_size);
  std::optional<formats::Destination> destination;
  const formats::Format* format = &formats::all_formats().front();
  if (const auto* path = std::get_if<fs::path>(&target)) {
    destination = formats::resolve_destination(*path, options.format, declaration.source_set);
    format = destination->format;
  } else {
    given_sink_ = std::get<std::shared_ptr<Sink>>(target);
    if (!options.format.empty()) format = &formats::format_named(options.format);
  }
  format_name_ = format->name;
  try {
    if (given_sink_ && shards_.size() > 1) {
      fail(ErrorCode::InvalidArgument,
           "max_shard_size makes {} shards, and only a path can hold more than one",
           shards_.size());
    }
    require_able(*format, options, shards_.size());
    const bool is_model = shards_.size() > 1 || (destination && destination->is_model_folder);
    std::vector<std::string> dropped;
    make_encoders(*format, declaration, metadata_for(*format, declaration, is_model, dropped),
                  options);
    if (!dropped.empty() && options.on_warning) {
      options.on_warning({WarningCode::Ignored,
                          fmt::format("{}: {} cannot hold this metadata, so it is left out: {}",
                                      name_of(target), format->name, listed(dropped))});
    }
  } catch (const Error& error) {
    fail_at(name_of(target), error);
  }
  if (destination) plan_set(std::move(*destination), declaration, options);
}

void OutputFiles::cut_into_shards(const std::vector<TensorInfo>& tensors,
                                  std::uint64_t max_shard_size) {
  shards_.emplace_back();
  std::uint64_t filled = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::uint64_t bytes = tensors[i].bytes;
    if (max_shard_size != 0 && filled != 0 && bytes != 0 && filled + bytes > max_shard_size) {
      shards_.push_back({.first = i});
      filled = 0;
    }
    filled += bytes;
    ++shards_.back().count;
    shard_of_.push_back(shards_.size() - 1);
  }
}

void OutputFiles::make_encoders(const formats::Format& format, const Declaration& declaration,
                                const std::optional<Metadata>& metadata,
                                const SaveOptions& options) {
  // Opening refuses more, and a save must not make what cannot be opened.
  if (shards_.size() > Limits{}.files) {
    fail(ErrorCode::LimitExceeded, "max_shard_size makes {} shards, above the limit of {}",
         grouped(shards_.size()), grouped(Limits{}.files));
  }
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    Shard& shard = shards_[i];
    shard.encoder = format.make_encoder(
        {.tensors = std::span(declaration.tensors).subspan(shard.first, shard.count),
         .metadata = metadata,
         .part = {i, shards_.size(), declaration.tensors.size()},
         .compress = options.compress,
         .threads = options.threads});
  }
}

void OutputFiles::plan_set(formats::Destination destination, const Declaration& declaration,
                           const SaveOptions& options) {
  formats::SetSaver::Plan plan;
  plan.sync = options.sync;
  plan.overwrite = options.overwrite;
  if (shards_.size() == 1) {
    plan.index.shards.push_back(destination.set);
  } else {
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      plan.index.shards.push_back(formats::shard_name(destination.set, i + 1, shards_.size()));
    }
    for (std::size_t i = 0; i < declaration.tensors.size(); ++i) {
      plan.index.shard_of.emplace(declaration.tensors[i].name, shard_of_[i]);
      plan.total_size += declaration.tensors[i].bytes;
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
  }
  std::vector<Warning> warnings = formats::leftover_weights(destination.folder, destination.set);
  const auto warn_of = [&](std::string_view what, const std::vector<std::string>& names) {
    if (names.empty()) return;
    warnings.push_back(
        {WarningCode::Ignored, fmt::format("{}: {}: {}", from.path.native(), what, listed(names))});
  };
  warn_of("these stay, though the model no longer goes with them; delete them",
          plan.side_files.stale);
  warn_of("not copied", plan.side_files.left_out);
  warn_of("not copied, since they are no files that can be read", plan.side_files.unreadable);
  // Bare tensors are often saved beside a config that the caller has written for them.
  const bool brings_side_files =
      destination.is_model_folder && !plan.side_files.names.empty() &&
      (from.empty() || !io::is_same_folder(from.path, destination.folder));
  const fs::path folder = destination.folder;
  plan.destination = std::move(destination);
  saver_.emplace(std::move(plan));
  if (!options.on_warning) return;
  std::ranges::for_each(warnings, options.on_warning);
  if (brings_side_files) {
    std::ranges::for_each(formats::leftover_side_files(folder, paths()), options.on_warning);
  }
}

std::vector<std::size_t> OutputFiles::order() const {
  std::vector<std::size_t> order;
  order.reserve(shard_of_.size());
  for (const Shard& shard : shards_) {
    for (const std::size_t index : shard.encoder->order()) order.push_back(shard.first + index);
  }
  return order;
}

std::vector<fs::path> OutputFiles::paths() const {
  return saver_ ? saver_->files() : std::vector<fs::path>{};
}

std::vector<fs::path> OutputFiles::deleted_paths() const {
  return saver_ ? saver_->deleted_files() : std::vector<fs::path>{};
}

OutputFiles::Shard& OutputFiles::open(std::size_t index) {
  Shard& shard = shards_[index];
  if (!shard.sink) {
    const std::shared_ptr<io::FileSink> file = saver_ ? saver_->open_shard(index) : nullptr;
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
}

void OutputFiles::write(std::size_t tensor, std::uint64_t offset,
                        std::span<const std::byte> bytes) {
  const Shard& shard = open(shard_of_[tensor]);
  shard.encoder->write(*shard.sink, tensor - shard.first, offset, bytes);
}

bool OutputFiles::may_share(std::size_t tensor, const Step& step) const {
  if (!saver_ || step.file() == nullptr ||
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

void OutputFiles::commit() {
  if (shards_.size() == 1) close(0);
  if (saver_) saver_->commit();
}

}  // namespace loadstone::engine
