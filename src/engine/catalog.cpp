#include "engine/catalog.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/components.h"
#include "formats/read_json.h"
#include "formats/sets/side_files.h"
#include "formats/within_memory.h"

namespace loadstone::engine {

TensorInfo info_of(std::string name, const Step& step, std::string_view scheme) {
  const std::uint64_t bytes = byte_count(step.dtype(), step.shape());
  return {std::move(name), step.dtype(), step.shape(), bytes, {}, scheme};
}

std::optional<SideFile> Origin::side_file(std::string_view name) const {
  if (const auto made = description.made_files.find(name); made != description.made_files.end()) {
    return SideFile{fmt::format("{}: its {}", description.place, name), made->second};
  }
  if (std::ranges::count(description.deferred_files.names, name) != 0) {
    auto files = description.deferred_files.make([&](const Warning& warning) { warn(warning); });
    if (const auto made = files.find(name); made != files.end()) {
      return SideFile{fmt::format("{}: its {}", description.place, name), std::move(made->second)};
    }
  }
  const auto borrowed = description.borrowed_files.find(name);
  const io::Place& folder =
      borrowed == description.borrowed_files.end() ? description.model_folder : borrowed->second;
  if (folder.empty() || description.withdrawn_files.contains(name)) return std::nullopt;
  const io::Place file = folder / name;
  const auto record = [&](std::string version) {
    const std::lock_guard lock(shared_->mutex);
    shared_->side_files.emplace(file.path, std::move(version));
  };
  if (!file.exists()) {
    record("missing");
    return std::nullopt;
  }
  return formats::within_memory(file.path.text(), [&] {
    const std::shared_ptr<const Source> source = file.open();
    record(file.store->version(file.path, *source));
    return SideFile{file.path, name.ends_with(".json")
                                   ? formats::read_json(*source, description.limits)
                                   : formats::read_side_file(*source, description.limits)};
  });
}

std::shared_ptr<const Origin> Origin::of_component(std::size_t index) const {
  return std::make_shared<Origin>(formats::describe_component(description, index), *this);
}

formats::FileVersions Origin::file_versions() const {
  formats::FileVersions all = description.file_versions;
  const std::lock_guard lock(shared_->mutex);
  all.insert(shared_->side_files.begin(), shared_->side_files.end());
  return all;
}

std::optional<formats::Settings> Origin::config() const {
  if (const std::lock_guard lock(config_mutex_); config_) return config_;
  // The lock is not held while a server is asked, since a wait for a lock cannot be stopped.
  const std::optional<SideFile> file = side_file(formats::kConfigFile);
  if (!file) return std::nullopt;
  formats::Settings parsed = formats::within_memory(
      file->name, [&] { return formats::Settings::parse(file->content, file->name); });
  const std::lock_guard lock(config_mutex_);
  if (!config_) config_ = std::move(parsed);
  return config_;
}

void Origin::warn(const Warning& warning) const {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->messages.insert(warning.message).second) shared_->warnings.push_back(warning);
}

std::vector<Warning> Origin::warnings() const {
  std::vector<Warning> all = description.warnings;
  const std::lock_guard lock(shared_->mutex);
  all.insert(all.end(), shared_->warnings.begin(), shared_->warnings.end());
  return all;
}

Catalog::Catalog(std::shared_ptr<const Origin> origin, Entries entries,
                 const Provenance& provenance)
    : origin_(std::move(origin)), entries_(std::move(entries)), by_name_(size()) {
  check_stop();  // Every view ends here, so a long chain of short ones can be stopped.
  const auto name = [this](std::size_t index) -> const std::string& { return info(index).name; };
  std::iota(by_name_.begin(), by_name_.end(), 0);
  if (!std::ranges::is_sorted(by_name_, {}, name)) std::ranges::stable_sort(by_name_, {}, name);
  if (const auto twice = std::ranges::adjacent_find(by_name_, {}, name); twice != by_name_.end()) {
    const auto from = [&](std::size_t index) {
      return provenance ? provenance(index) : stored_at(index);
    };
    fail(ErrorCode::DuplicateName, "{}: the name {} occurs twice: {} and {}", place(),
         in_quotes(name(twice[0])), from(twice[0]), from(twice[1]));
  }
  index_parts();
}

void Catalog::index_parts() {
  for (std::size_t i = 0; i < size(); ++i) {
    if (info(i).quantization.empty()) continue;
    quantized_by_step_.emplace(step(i).get(), i);
    for (const StepPtr& part : step(i)->companions()) parts_.insert(part.get());
  }
}

std::optional<std::size_t> Catalog::find_part(std::size_t weight, const Step& part) const {
  const std::string& name = info(weight).name;
  const auto [first, end] = quantized_by_step_.equal_range(&part);
  if (first == end) return std::nullopt;
  // Tied weights share their parts, and each has its own name for them.
  const auto shared_letters = [&](const auto& entry) {
    return std::ranges::mismatch(name, info(entry.second).name).in1 - name.begin();
  };
  return std::ranges::max_element(first, end, {}, shared_letters)->second;
}

Checkpoint Catalog::view(Entries entries, const Provenance& provenance) const {
  entries.inherit_changes(entries_);
  return Checkpoint(std::make_shared<Catalog>(origin_, std::move(entries), provenance));
}

Checkpoint without_dtype_rules(const Checkpoint& checkpoint) {
  const Catalog& catalog = Catalog::of(checkpoint);
  if (!catalog.origin().description.needs_f32) return checkpoint;
  formats::Description description = catalog.origin().description;
  description.needs_f32 = nullptr;
  return catalog.view(std::move(description), catalog.entries());
}

Checkpoint Catalog::view(formats::Description description, Entries entries) const {
  entries.inherit_changes(entries_);
  return Checkpoint(std::make_shared<Catalog>(
      std::make_shared<Origin>(std::move(description), *origin_), std::move(entries)));
}

std::optional<std::size_t> Catalog::find(std::string_view name) const noexcept {
  const auto found = std::ranges::lower_bound(
      by_name_, name, {}, [this](std::size_t index) { return std::string_view(info(index).name); });
  if (found == by_name_.end() || info(*found).name != name) return std::nullopt;
  return *found;
}

std::size_t Catalog::index_of(std::string_view name) const {
  if (const std::optional<std::size_t> index = find(name)) return *index;
  fail(ErrorCode::TensorNotFound, "{}: there is no tensor named {}{}", place(), in_quotes(name),
       did_you_mean(name, names_near(name)));
}

// A caller may ask for many absent names and catch each error, so a large checkpoint offers only
// the sorted neighbours of the name, and of the name with a wrapping prefix added or taken away.
std::vector<std::string_view> Catalog::names_near(std::string_view name) const {
  constexpr std::size_t kMostOfAll = 1000;
  constexpr std::size_t kNeighbours = 16;
  constexpr std::size_t kDeepestPrefix = 3;
  const auto name_at = [this](std::size_t index) { return std::string_view(info(index).name); };
  std::vector<std::string_view> names;
  if (size() <= kMostOfAll) {
    std::ranges::transform(by_name_, std::back_inserter(names), name_at);
    return names;
  }
  const auto add_neighbours_of = [&](std::string_view text) {
    const std::size_t place =
        std::ranges::lower_bound(by_name_, text, {}, name_at) - by_name_.begin();
    const std::size_t end = std::min(size(), place + kNeighbours);
    for (std::size_t i = place - std::min(place, kNeighbours); i < end; ++i) {
      names.push_back(name_at(by_name_[i]));
    }
  };
  add_neighbours_of(name);
  const std::string_view usual = name_at(by_name_[size() / 2]);
  for (std::size_t depth = 0, added = 0, removed = 0; depth < kDeepestPrefix; ++depth) {
    added = usual.find('.', added) + 1;
    removed = name.find('.', removed) + 1;
    add_neighbours_of(std::string(usual.substr(0, added)).append(name));
    add_neighbours_of(name.substr(removed));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string Catalog::describe(std::size_t index) const {
  const std::optional<Location>& location = info(index).location;
  return fmt::format("{}: tensor {}",
                     location ? origin_->description.sources[location->source]->name() : place(),
                     in_quotes(info(index).name));
}

void Catalog::require_known(std::size_t index) const {
  if (info(index).dtype != DType::Unknown) return;
  fail(ErrorCode::Unsupported,
       "{}: its dtype {} is unknown; the other tensors can be read without it", describe(index),
       in_quotes(info(index).unknown_dtype));
}

std::string Catalog::stored_at(std::size_t index) const {
  const std::optional<Location>& location = info(index).location;
  if (!location) return fmt::format("as tensor number {}", grouped(index + 1));
  return fmt::format("in {} at byte {}", origin_->description.sources[location->source]->name(),
                     grouped(location->offset));
}

}  // namespace loadstone::engine
