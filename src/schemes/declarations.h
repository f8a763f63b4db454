#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "formats/settings.h"
#include "schemes/scheme.h"

namespace loadstone::schemes {

/// No tool writes a `PartRole::Descriptor` of more than a few hundred bytes.
inline constexpr std::uint64_t kMostDescriptorBytes = 1024;

/// What a model says of its quantised weights: in its config, its side files, its metadata and its
/// descriptor tensors. Each is read when it is first asked for, once for all the weights. Any
/// thread may ask.
class Declarations {
 public:
  explicit Declarations(std::shared_ptr<const engine::Origin> origin)
      : origin_(std::move(origin)) {}

  const engine::Origin& origin() const noexcept { return *origin_; }

  /// Whether `scheme` gives the one of this name. A model whose config is broken declares none.
  bool declares(std::string_view name) const;

  // These throw for a file that is broken.

  /// The part of the config that describes the quantisation, if there is one.
  std::optional<formats::Settings> settings() const;
  /// Its `quant_method` in lower case, or empty.
  std::string method() const;
  /// The scheme of that method, or if there is no method, the one whose side file is there. Null if
  /// neither is.
  const Scheme* scheme() const;
  /// The JSON in a side file.
  std::optional<formats::Settings> side_file(std::string_view name) const;
  /// The JSON in a value of the metadata.
  std::optional<formats::Settings> metadata(std::string_view key) const;

  /// Call this for every descriptor before another thread sees the object. `name` is for errors.
  void add_descriptor(const std::string& name, const StepPtr& step);
  /// The first call reads them all, in one delivery.
  std::string descriptor(const engine::Step& step) const;

 private:
  using Documents = std::map<std::string, std::optional<formats::Settings>, std::less<>>;
  template <class Read>
  std::optional<formats::Settings> remembered(Documents& documents, std::string_view name,
                                              Read read) const;

  std::shared_ptr<const engine::Origin> origin_;
  std::map<StepPtr, std::string> descriptor_names_;

  mutable std::mutex mutex_;
  mutable std::optional<const Scheme*> declared_;
  mutable Documents config_;
  mutable Documents side_files_;
  mutable Documents metadata_;
  mutable std::map<const engine::Step*, std::string> descriptors_;
};

}  // namespace loadstone::schemes
