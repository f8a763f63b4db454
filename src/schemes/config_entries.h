#pragma once

#include <optional>
#include <vector>

#include "engine/catalog.h"
#include "formats/json_edit.h"
#include "formats/settings.h"

// The entries of a model's config that describe its quantisation.

namespace loadstone::schemes {

/// A multimodal model's config has its text model's under this key.
inline constexpr const char* kTextConfig = "text_config";

/// The config of the text model, if that has one of its own, and then that of the whole.
std::vector<formats::Json*> models_in(formats::Json& config);

/// The first object that describes the quantisation, in the whole model's config or its text
/// model's.
std::optional<formats::Settings> quantization_in(const formats::Settings& config);
void remove_quantization(formats::Json& config);

/// Whether views have changed the checkpoint so that its config may misdescribe its quantisation.
bool has_outdated_quantization(const engine::Catalog& catalog);
/// Makes the config describe the checkpoint's weights as they are now. Throws if none can.
void describe_quantization(formats::Json& config, const engine::Catalog& catalog);
/// The scheme's own file of settings with the same edit, if it has one that needs it.
std::optional<SideFile> edited_settings_file(const engine::Catalog& catalog);
/// The side files of the schemes that views have left with no weight.
std::vector<std::string> outdated_side_files(const engine::Catalog& catalog);

}  // namespace loadstone::schemes
