#pragma once

#include <exception>
#include <map>
#include <optional>
#include <string>

#include "engine/catalog.h"
#include "models/hyperparameters.h"
#include "models/module_names.h"

namespace loadstone::models {

/// Whether the checkpoint has llama.cpp's names and metadata, of a known family or not: it is a
/// GGUF file or a view from `to_gguf`, names an architecture, and has llama.cpp's embedding.
bool is_gguf_model(const Checkpoint& checkpoint);

/// The family that a config names, or null.
const Family* family_in(const formats::Settings& config);

/// A view that is a model of this family, whatever its config or its metadata says. `name` is as
/// for `find_family`. Throws if it is not known.
Checkpoint as_family(const Checkpoint& checkpoint, std::string_view name);
/// The family that `as_family` gave it, or null.
const Family* chosen_family(const Checkpoint& checkpoint);

/// Throws for a config whose family is not known, and lists those that are.
[[noreturn]] void refuse_unknown_family(const formats::Settings& config);

/// A language model's token embedding and its head. A tied model may store only one of them.
struct Ties {
  std::string embedding;
  std::string head;  ///< Empty if the model has none, or none of a name that is known.
  std::optional<bool> declared{};  ///< The config's `tie_word_embeddings`, if it has one.
  bool is_tied = false;            ///< The answer, from that or the family's default.
  /// True unless the config rules it out, since some loaders tie a model whose config is silent. If
  /// the two come to differ, the config must then be made to say that they are not tied.
  bool may_be_tied = false;
  bool can_be_untied = false;  ///< Whether that key is all that untying has to change.
};

/// What a checkpoint's tensors mean, in either convention. Any checkpoint is a model: one of no
/// known family answers from guesses.h. A job makes one and asks it, from one thread.
class Model {
 public:
  /// Reads the config. If that is broken, only the questions that need it throw.
  explicit Model(Checkpoint checkpoint);

  const Checkpoint& checkpoint() const noexcept { return checkpoint_; }
  const engine::Catalog& catalog() const { return engine::Catalog::of(checkpoint_); }
  bool is_gguf() const noexcept { return is_gguf_; }
  /// Null if it is of no known family. If the config names none, the tensors' names decide.
  const Family* family() const noexcept { return family_; }

  // These throw for a broken config.

  /// As `detect_architecture`.
  std::optional<std::string> architecture() const;
  /// `config.json`, if there is one.
  const std::optional<formats::Settings>& config() const;
  /// From the config or the GGUF metadata. Throws if there is neither, or the family is not known.
  const Hyperparameters& hyperparameters() const;
  /// Nothing if it has no token embedding.
  std::optional<Ties> ties() const;

  /// Of a model of a known family.
  const ModuleNames& names() const { return names_; }
  /// The module that this tensor belongs to, if the family's table has it.
  std::optional<Slot> slot_of(const std::string& name) const;
  schemes::WeightTraits traits_of(const std::string& name) const;
  schemes::ModelTraits traits() const;

  /// What the checkpoint may hold beside the model.
  std::vector<Extras> extras() const;

  /// The name on the Hub, without the prefixes that only wrap it.
  std::string bare(std::string name) const;
  /// The tensor that has this name, or the same bare one. Throws if several could be meant.
  std::optional<std::string> find(const std::string& name) const;

 private:
  void resolve_family();

  Checkpoint checkpoint_;
  bool is_gguf_;
  std::optional<formats::Settings> config_;
  std::exception_ptr config_fault_;
  std::string model_type_;
  const Family* family_ = nullptr;
  ModuleNames names_ = ModuleNames::in_gguf();
  mutable std::optional<Hyperparameters> hyperparameters_;
  mutable std::multimap<std::string, std::size_t> by_bare_name_;  // Made at the first `find`.
};

/// What a tensor of a GGUF model is. `family` may be null.
schemes::WeightTraits traits_in_gguf(const Family* family, const std::string& name);

/// Whether the model stores its head beside the embedding that it is tied to, and if so whether the
/// two hold the same bytes. As in transformers, a stored head is tied only if it is a true copy.
enum class StoredHead : std::uint8_t { None, Copy, Different };
/// Reads both, with their scales, if both are stored.
StoredHead compare_stored_head(const Checkpoint& checkpoint, const Ties& ties,
                               const LoadOptions& options);

}  // namespace loadstone::models
