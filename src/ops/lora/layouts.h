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

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";
inline constexpr const char* kMlxLmAdapterFile = "adapters.safetensors";
inline constexpr std::int64_t kLargestLoraRank = 1 << 20;

void read_peft(const formats::Settings& config, const Catalog& tensors, AdapterContents& contents);
void read_mlx_lm(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents);
void read_go_mlx(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents);
/// The LoRAs of diffusion models, and any other whose one file says all that there is.
void read_one_file(const Catalog& tensors, AdapterContents& contents);

/// Whether the names are such that no config goes with them.
bool has_one_file_names(const Catalog& tensors);

// For the readers.

/// The name without the prefix of a `PeftModel`, and without torch's wrappers.
std::string without_peft_wrappers(std::string name);
/// `is_stabilized` is `use_rslora`.
double peft_scale(double alpha, std::int64_t rank, bool is_stabilized);

/// Throws for the first key of `options` that is neither known nor off.
void refuse_all_but(const formats::Settings& options,
                    std::initializer_list<std::string_view> known);

/// Gives an empty `part` the tensor at `index`, which must be of floating-point values. NaN or
/// Inf in it is an error at delivery.
void take_part(StepPtr& part, const Catalog& tensors, std::size_t index);

/// Throws unless the update has both factors. A convolution's `b` and magnitudes lose their axes of
/// length 1.
void require_factors(const AdapterContents& contents, const std::string& module, Update& update);

/// Throws unless the update has all that it needs and no more, in shapes that fit its `rank`.
void check_update(const AdapterContents& contents, const std::string& module, Update& update,
                  std::int64_t rank, bool is_dora);

}  // namespace loadstone::lora
