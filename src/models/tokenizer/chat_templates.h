#pragma once

#include "formats/contents.h"
#include "formats/settings.h"
#include "loadstone/checkpoint.h"

namespace loadstone::models::tokenizer {

/// The key of the default template, with which the keys of the others begin.
inline constexpr const char* kTemplateKey = "tokenizer.chat_template";

/// GGUF's keys for the chat templates of a model folder.
Metadata chat_template_keys(const Checkpoint& model, const formats::Settings& tokenizer_config);

/// The reverse: a file for each template, as transformers saves them.
formats::MadeFiles chat_template_files(const Metadata& metadata);

}  // namespace loadstone::models::tokenizer
