#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/steps/step.h"
#include "formats/contents.h"
#include "formats/settings.h"
#include "loadstone/checkpoint.h"

namespace loadstone::engine {

/// What a checkpoint shares with all its views.
class Origin {
 public:
  explicit Origin(formats::Description opened) : description(std::move(opened)) {}
  /// For a view that describes itself otherwise. Later warnings reach both.
  Origin(formats::Description changed, const Origin& parent)
      : description(std::move(changed)), shared_(parent.shared_) {}

  const formats::Description description;

  std::optional<SideFile> side_file(std::string_view name) const;
  /// `config.json`, parsed at the first call.
  std::optional<formats::Settings> config() const;

  /// The origin of one of `description.components`. Later warnings reach both.
  std::shared_ptr<const Origin> of_component(std::size_t index) const;

  /// Those of the description, and of the side files that have been looked for.
  formats::FileVersions file_versions() const;

  /// Records a warning from a view or a delivery, once.
  void warn(const Warning& warning) const;
  std::vector<Warning> warnings() const;

 private:
  struct Shared {
    std::mutex mutex;
    std::vector<Warning> warnings;
    std::unordered_set<std::string> messages;
    formats::FileVersions side_files;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  mutable std::mutex config_mutex_;
  mutable std::optional<formats::Settings> config_;
};

/// Describes the tensor that `step` makes.
TensorInfo info_of(std::string name, const Step& step, std::string_view scheme = {});

/// Tensors and their steps, side by side, and what the views that made them did to the model.
/// Saving edits the config to match.
struct Entries {
  std::vector<TensorInfo> infos;
  std::vector<StepPtr> steps;
  bool was_cast = false;        ///< So that the dtype in a model's config may no longer hold.
  bool scales_changed = false;  ///< The same for its quantisation: weights gained or lost scales.

  void add(TensorInfo info, StepPtr step) {
    infos.push_back(std::move(info));
    steps.push_back(std::move(step));
  }
  /// Adds the tensor that `step` makes. `scheme` is its `TensorInfo::quantization`.
  void add(std::string name, const StepPtr& step, std::string_view scheme = {}) {
    add(info_of(std::move(name), *step, scheme), step);
  }
  void append(Entries more) {
    std::ranges::move(more.infos, std::back_inserter(infos));
    std::ranges::move(more.steps, std::back_inserter(steps));
  }
  void inherit_changes(const Entries& earlier) {
    was_cast |= earlier.was_cast;
    scales_changed |= earlier.scales_changed;
  }
};

/// The inside of a `Checkpoint`.
class Catalog {
 public:
  /// Says where the entry with this index came from: `in a.safetensors at byte 96`.
  using Provenance = std::function<std::string(std::size_t)>;

  /// Throws if a name occurs twice, giving the provenance of both.
  Catalog(std::shared_ptr<const Origin> origin, Entries entries, const Provenance& provenance = {});

  static const Catalog& of(const Checkpoint& checkpoint) { return *checkpoint.catalog_; }
  /// A checkpoint that is no view of another.
  static Checkpoint make(formats::Description description, Entries entries) {
    return Checkpoint(std::make_shared<Catalog>(std::make_shared<Origin>(std::move(description)),
                                                std::move(entries)));
  }

  /// A checkpoint whose entries record all that was done to it.
  static Checkpoint make(std::shared_ptr<const Origin> origin, Entries entries) {
    return Checkpoint(std::make_shared<Catalog>(std::move(origin), std::move(entries)));
  }

  /// A checkpoint of other entries, with the same origin.
  Checkpoint view(Entries entries, const Provenance& provenance = {}) const;
  /// A checkpoint with other metadata or side files. `description` keeps the sources.
  Checkpoint view(formats::Description description, Entries entries) const;

  const Origin& origin() const noexcept { return *origin_; }
  const std::shared_ptr<const Origin>& shared_origin() const noexcept { return origin_; }
  const std::string& place() const noexcept { return origin_->description.place; }
  const Entries& entries() const noexcept { return entries_; }
  std::size_t size() const noexcept { return entries_.infos.size(); }
  const TensorInfo& info(std::size_t index) const { return entries_.infos[index]; }
  const StepPtr& step(std::size_t index) const { return entries_.steps[index]; }
  /// The entries' indices, sorted by name.
  std::span<const std::size_t> by_name() const noexcept { return by_name_; }

  std::optional<std::size_t> find(std::string_view name) const noexcept;
  /// The entry whose step is `part`, one of the companions of the step at `weight`.
  std::optional<std::size_t> find_part(std::size_t weight, const Step& part) const;
  /// Whether the entry's step is a companion of another entry's.
  bool is_part(std::size_t index) const { return parts_.contains(step(index).get()); }
  /// Throws `TensorNotFound`.
  std::size_t index_of(std::string_view name) const;
  /// `model.safetensors: tensor "x"`, to begin a message.
  std::string describe(std::size_t index) const;
  /// Throws if the entry's dtype is unknown.
  void require_known(std::size_t index) const;

 private:
  void index_parts();
  /// Those worth suggesting in the place of an absent name, sorted.
  std::vector<std::string_view> names_near(std::string_view name) const;
  std::string stored_at(std::size_t index) const;

  std::shared_ptr<const Origin> origin_;
  Entries entries_;
  std::vector<std::size_t> by_name_;  // Unlike a hash table, no choice of names makes it slow.
  std::unordered_multimap<const Step*, std::size_t> quantized_by_step_;
  std::unordered_set<const Step*> parts_;
};

/// The checkpoint without `Description::needs_f32`. A delivery's dtype serves the caller, and not
/// the runtime that a file would be for.
Checkpoint without_dtype_rules(const Checkpoint& checkpoint);

}  // namespace loadstone::engine
