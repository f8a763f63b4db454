#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "formats/settings.h"
#include "ops/lora/contents.h"

// Each tool's config and tensor names. A reader throws for an option or a tensor that it would not
// apply, and fills in the updates, the replacements and `keeps_ties`.

namespace loadstone::lora {

inline constexpr std::int64_t kLargestLoraRank = 1 << 20;

void read_peft(const formats::Settings& config, const Catalog& tensors, AdapterContents& contents);
void read_mlx_lm(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents);
void read_go_mlx(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents);

// For the readers.

/// Throws for the first key of `options` that is neither known nor off.
void refuse_all_but(const formats::Settings& options,
                    std::initializer_list<std::string_view> known);

/// Gives an empty `part` the tensor at `index`, which must be of floating-point values.
void take_part(StepPtr& part, const Catalog& tensors, std::size_t index);

/// Throws unless the update has all that it needs and no more, in shapes that fit its `rank`.
void check_update(const AdapterContents& contents, const std::string& module, const Update& update,
                  std::int64_t rank, bool is_dora);

}  // namespace loadstone::lora
