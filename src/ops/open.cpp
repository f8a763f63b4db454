#include "loadstone/open.h"

#include <map>
#include <tuple>

#include "core/messages.h"
#include "core/stop.h"
#include "device/accelerator.h"
#include "engine/catalog.h"
#include "engine/steps/steps.h"
#include "formats/detect.h"
#include "formats/sets/open_path.h"
#include "formats/within_memory.h"
#include "io/stream_io.h"
#include "io/wait_notices.h"
#include "ops/open_places.h"
#include "remote/locate.h"
#include "schemes/matching.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Entries;

Checkpoint make_checkpoint(formats::Description description, Entries entries) {
  return schemes::with_schemes_recognized(
      Catalog::make(std::move(description), std::move(entries)));
}

Checkpoint from_memory(const TensorMap& tensors) {
  device::SynchronizedDevices synchronized;
  // Tied tensors get one step, by which saving knows them.
  std::multimap<const std::byte*, std::pair<const Tensor*, engine::StepPtr>> seen;
  const auto step_for = [&](const Tensor& tensor) {
    if (tensor.elements() == 0) return engine::memory_step(tensor, &synchronized);
    for (auto [other, end] = seen.equal_range(tensor.data()); other != end; ++other) {
      const auto& [earlier, step] = other->second;
      if (earlier->dtype() == tensor.dtype() && earlier->shape() == tensor.shape() &&
          earlier->strides() == tensor.strides() && earlier->device() == tensor.device()) {
        return step;
      }
    }
    return seen
        .emplace(tensor.data(), std::pair(&tensor, engine::memory_step(tensor, &synchronized)))
        ->second.second;
  };
  Entries entries;
  for (const auto& [name, tensor] : tensors) {
    entries.add({name, tensor.dtype(), tensor.shape(), tensor.bytes()}, step_for(tensor));
  }
  formats::Description description;
  description.place = "<tensors>";
  description.format = "memory";
  return make_checkpoint(std::move(description), std::move(entries));
}

/// Joins the parts of an input.
class Assembler {
 public:
  explicit Assembler(const OpenOptions& options) : options_(options), paths_(options) {}

  void add(const std::filesystem::path& path) {
    try {
      add(remote::locate(path, &repositories_));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::FileNotFound) throw;
      const std::string suggestion = remote::hub_suggestion(path);
      if (suggestion.empty()) throw;
      throw Error(error.code(), error.what() + suggestion, error.system_code());
    }
  }

  void add(const io::Place& place) {
    formats::within_memory(place.path.text(), [&] {
      formats::Contents part = paths_.open(place);
      if (!part.description.sources.empty()) add_stored(std::move(part));
    });
  }

  void add(const std::shared_ptr<const Source>& source) {
    if (!source) fail(ErrorCode::InvalidArgument, "the source to open is null");
    formats::within_memory(source->name(), [&] {
      add_stored(formats::open_source({source, options_}, formats::read_head(*source)));
    });
  }

  void add(const Checkpoint& checkpoint) {
    const Catalog& catalog = Catalog::of(checkpoint);
    const Entries& added = catalog.entries();
    formats::Contents part{catalog.origin().description, added.infos};
    part.description.warnings = checkpoint.warnings();
    part.description.file_versions = checkpoint.file_versions();
    entries_.steps.insert(entries_.steps.end(), added.steps.begin(), added.steps.end());
    entries_.inherit_changes(added);
    join(std::move(part));
  }

  Checkpoint finish() && {
    if (parts_ == 0) fail(ErrorCode::InvalidArgument, "the list of things to open is empty");
    if (parts_ > 1) whole_.description.place += fmt::format(" and {} more", parts_ - 1);
    formats::check_parts(whole_);
    whole_.description.limits = options_.limits;
    entries_.infos = std::move(whole_.tensors);
    const std::string place = whole_.description.place;
    return formats::within_memory(
        place, [&] { return make_checkpoint(std::move(whole_.description), std::move(entries_)); });
  }

 private:
  void add_stored(formats::Contents part) {
    if (parts_ == 0) entries_.steps.reserve(part.tensors.size());
    engine::StoredSteps plain(part.tensors.size());
    for (const TensorInfo& tensor : part.tensors) {
      if (const auto special = part.layouts.find(tensor.name); special != part.layouts.end()) {
        entries_.steps.push_back(special_step(special->second, tensor));
      } else {
        entries_.steps.push_back(plain_step(part.description, tensor, plain));
      }
    }
    part.layouts.clear();
    part.description.parts_elsewhere =
        schemes::mark_weights_of_shard(part.tensors, std::exchange(part.names_in_whole_set, {}));
    join(std::move(part));
  }

  /// Tensors that share a partition are tied.
  engine::StepPtr special_step(const formats::Layout& layout, const TensorInfo& tensor) {
    if (!layout.partition) return engine::laid_out_step(layout, tensor.dtype, tensor.shape);
    engine::StepPtr& step = partitioned_steps_[layout.partition.get()];
    if (!step) step = engine::laid_out_step(layout, tensor.dtype, tensor.shape);
    return step;
  }

  /// Tensors that are tied in a PyTorch file get one step, by which saving knows them.
  engine::StepPtr plain_step(const formats::Description& description, const TensorInfo& tensor,
                             engine::StoredSteps& steps) {
    const auto& source = description.sources[tensor.location->source];
    engine::StepPtr step = steps.add(source, tensor.location->offset, tensor.dtype, tensor.shape);
    const bool may_be_pytorch = description.format == "pytorch" || description.format == "mixed";
    if (!may_be_pytorch || tensor.bytes == 0) return step;
    return shared_steps_
        .try_emplace({source.get(), tensor.location->offset, tensor.dtype, tensor.shape}, step)
        .first->second;
  }

  void join(formats::Contents part) {
    if (parts_++ == 0) {
      whole_ = std::move(part);
    } else {
      formats::append(whole_, std::move(part), options_.limits);
    }
  }

  const OpenOptions& options_;
  formats::PathOpener paths_;
  remote::Repositories repositories_;
  formats::Contents whole_;
  Entries entries_;
  std::map<std::tuple<const Source*, std::uint64_t, DType, Shape>, engine::StepPtr> shared_steps_;
  std::map<const formats::Partition*, engine::StepPtr> partitioned_steps_;
  std::size_t parts_ = 0;
};

Buffer owning_buffer(std::vector<std::byte>&& bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {owner->data(), owner->size(), owner};
}

}  // namespace

Input::Input(std::vector<std::byte>&& bytes) : Input(owning_buffer(std::move(bytes))) {}
Input::Input(Buffer bytes) : Input(device::buffer_source(std::move(bytes))) {}
Input::Input(std::istream& stream) : Input(io::stream_source(stream)) {}
Input::Input(const TensorMap& tensors) : Input(from_memory(tensors)) {}

Checkpoint ops::open_places(std::span<const io::Place> places, const OpenOptions& options) {
  Assembler assembler(options);
  for (const io::Place& place : places) assembler.add(place);
  return std::move(assembler).finish();
}

Checkpoint open(const Input& input, const OpenOptions& options) {
  if (!options.format.empty()) formats::format_named(options.format);
  if (input.parts_.size() == 1) {
    if (const auto* ready = std::get_if<Checkpoint>(&input.parts_.front())) return *ready;
  }
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  Assembler assembler(options);
  for (const auto& part : input.parts_) {
    std::visit([&](const auto& each) { assembler.add(each); }, part);
  }
  return std::move(assembler).finish();
}

TensorMap load(const Input& input, const LoadOptions& options) {
  const Checkpoint checkpoint =
      open(input, {.stop = options.stop, .on_warning = options.on_warning});
  if (options.on_warning) {
    for (const Warning& warning : checkpoint.warnings()) options.on_warning(warning);
  }
  return checkpoint.load(options);
}

}  // namespace loadstone
