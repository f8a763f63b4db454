#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/model.h"
#include "ops/lora/contents.h"

namespace loadstone::lora {

/// The update of one module of a model in the standard layout.
struct ModuleUpdate {
  std::string module;
  std::optional<models::Slot> slot;  ///< Nothing if no family's table has the module.
  Update update;                     ///< Of a matrix.
  std::string in_peft{};  ///< Its name in transformers' memory, if the adapter came from PEFT.
};

/// An adapter as plain updates of a model's modules, from which each layout is written.
class StandardUpdates {
 public:
  /// `layout` is what messages call the layout to write. Throws if the adapter does not fit the
  /// base, or has more than updates of matrices.
  StandardUpdates(const Checkpoint& base, const Adapter& adapter, std::string_view layout);

  const models::Model& base() const noexcept { return base_; }
  /// In the order of their names, without the experts, and without a head that `tied_head` gives.
  const std::vector<ModuleUpdate>& modules() const noexcept { return modules_; }
  /// By layer and role, the update of each expert. One that is not adapted has a null `a`.
  using Experts = std::map<std::pair<int, std::string_view>, std::vector<Update>>;
  const Experts& experts() const noexcept { return experts_; }
  /// The head's update, if it stays tied to an embedding that is adapted.
  const std::optional<ModuleUpdate>& tied_head() const noexcept { return tied_head_; }
  /// Whether the base ties its head, and the adapter treats the head and the embedding differently.
  bool unties() const noexcept { return unties_; }
  bool is_from_peft() const { return AdapterContents::of(adapter_).layout == "peft"; }
  bool is_dora() const noexcept { return is_dora_; }

  /// Throws `ADAPTER: converted for LAYOUT, it cannot hold WHAT`.
  [[noreturn]] void refuse(std::string_view what) const;
  /// A checkpoint of these tensors that has the adapter's origin.
  Checkpoint checkpoint(engine::Entries entries, formats::Description description) const;

 private:
  models::Model base_;
  Adapter adapter_;
  std::string_view layout_;
  std::vector<ModuleUpdate> modules_;
  Experts experts_;
  std::optional<ModuleUpdate> tied_head_;
  bool unties_ = false;
  bool is_dora_ = false;
  std::vector<Warning> warnings_;
};

// Each gives a view to save, and throws for what its layout cannot hold.

Checkpoint as_gguf_adapter(const Checkpoint& base, const Adapter& adapter);
Checkpoint as_peft_adapter(const Checkpoint& base, const Adapter& adapter);
Checkpoint as_mlx_lm_adapter(const Checkpoint& base, const Adapter& adapter);

}  // namespace loadstone::lora
