#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/contents.h"

// The side files that say how a model is prompted, by what they hold.

namespace loadstone::models::tokenizer {

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr const char* kSpecialTokensFile = "special_tokens_map.json";
inline constexpr const char* kGenerationConfigFile = "generation_config.json";
inline constexpr const char* kTemplateFolder = "additional_chat_templates";

enum class FileKind : std::uint8_t {
  Other,
  Tokens,    ///< The vocabulary and its merges, in any library's format.
  Settings,  ///< The configs that add tokens, and name the special ones.
  Code,      ///< The Python of a tokenizer that transformers does not have.
  ChatTemplate,
  GenerationConfig,
  Processor,  ///< How pictures, video and sound are prepared.
};

/// `name` is relative to the model's folder.
FileKind kind_of_file(const std::string& name);

/// The names of a model's side files, apart from those of the kind `Other`.
std::vector<std::string> prompting_files(const formats::Description& model);

/// Whether a view has given the model a file of this kind from another folder.
bool has_borrowed(const formats::Description& model, FileKind kind);

}  // namespace loadstone::models::tokenizer
