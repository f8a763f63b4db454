#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/layouts.h"
#include "ops/lora/contents.h"
#include "ops/lora/diffusion_names.h"

namespace loadstone::lora {

/// An update of one matrix of a model. It is no stack.
struct PlacedUpdate {
  std::string tensor;
  Update update;
  int expert = -1;  ///< If the tensor is a stack of experts, the one that it changes.
};

/// Finds where a model stores what one adapter changes, whatever the names and the layouts of the
/// two. It reads no data.
class Placer {
 public:
  Placer(const models::Model& model, const std::optional<models::Ties>& ties,
         const AdapterContents& adapter);

  /// The model's name for a whole tensor. One of a tied pair need not be stored.
  std::optional<std::string> find(const std::string& name) const;
  /// Each gives nothing if the model has no place for the update.
  std::vector<PlacedUpdate> place(const std::string& module, const Update& update) const;
  std::vector<PlacedUpdate> place(const ParameterUpdate& parameter) const;

  /// Ends a message about a name that was not found.
  std::string hint_for(const std::string& name) const;

 private:
  /// One expert's matrices of these roles, one after another or with their rows in turns.
  struct ExpertMatrix {
    std::vector<std::string_view> roles;
    bool alternates = false;
    int layer = 0;
    int expert = 0;
  };

  /// The parameter that a `ParameterUpdate` belongs to.
  struct Parameter {
    const ParameterUpdate::Choice* choice = nullptr;
    Shape shape;  ///< In transformers' memory.
    std::optional<models::FoundStack> stack;
  };

  std::optional<std::string> find_as_named(const std::string& name) const;
  std::vector<PlacedUpdate> place_stack(const std::string& module, const Update& stack) const;
  bool place_expert(const ExpertMatrix& matrix, const Update& update,
                    std::vector<PlacedUpdate>& placed) const;
  std::optional<Parameter> choose_parameter(const ParameterUpdate& parameter) const;
  bool is_product_transposed(const ParameterUpdate& parameter, const Parameter& chosen) const;

  const models::Model& model_;
  const std::optional<models::Ties>& ties_;
  const AdapterContents& adapter_;
  const models::Family* family_;  // Null unless its table and its config describe the model.
  std::optional<DiffusionNames> diffusion_names_;
};

}  // namespace loadstone::lora
