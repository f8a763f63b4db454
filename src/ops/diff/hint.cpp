#include "ops/diff/hint.h"

#include <algorithm>
#include <set>

namespace loadstone::ops {
namespace {

/// A side of no known family may be a look-alike, or a file without its config.
bool may_be_model_of_gguf(const models::Model& other, const models::Model& gguf) {
  if (gguf.family() == nullptr) return false;
  return other.family() == nullptr ||
         other.family()->llama_cpp.name == gguf.family()->llama_cpp.name;
}

bool has_unequal_codes(const models::Model& a, const Checkpoint& b,
                       std::span<const TensorDiff> rows) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].outcome == DiffOutcome::Equal) continue;
    const std::string& name = i < a.catalog().size() ? a.catalog().info(i).name : rows[i].name;
    for (const Checkpoint* side : {&a.checkpoint(), &b}) {
      if (side->contains(name) && !side->info(name).quantization.empty()) return true;
    }
  }
  return false;
}

}  // namespace

std::string hint_of_as_model(const models::Model& a, const Checkpoint& b,
                             std::span<const TensorDiff> rows, bool were_decoded) {
  const char* of_codes =
      !were_decoded && has_unequal_codes(a, b, rows)
          ? "Weights with scales are compared as they are stored; --as-model decodes them."
          : "";
  const std::span<const TensorDiff> only_in_b = rows.subspan(a.catalog().size());
  std::set<std::string> only_in_a;
  for (std::size_t i = 0; i < a.catalog().size() && !only_in_b.empty(); ++i) {
    if (rows[i].outcome == DiffOutcome::OnlyInA) only_in_a.insert(a.bare(a.catalog().info(i).name));
  }
  if (only_in_a.empty()) return of_codes;

  const models::Model model_b(b);
  if (a.is_gguf() != model_b.is_gguf()) {
    const bool may_be_one =
        a.is_gguf() ? may_be_model_of_gguf(model_b, a) : may_be_model_of_gguf(a, model_b);
    return may_be_one
               ? "One is a GGUF model, with llama.cpp's names; --as-model compares their weights."
               : "";
  }
  const auto has_twin = [&](const TensorDiff& row) {
    return only_in_a.contains(model_b.bare(row.name));
  };
  const bool is_one_family = a.family() != nullptr && a.family() == model_b.family();
  if (*of_codes != '\0' || a.is_gguf() ||
      !(is_one_family || std::ranges::any_of(only_in_b, has_twin)))
    return of_codes;
  return "They may be one model under other names; --as-model compares their weights.";
}

}  // namespace loadstone::ops
