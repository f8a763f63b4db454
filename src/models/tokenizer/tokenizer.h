#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/contents.h"
#include "loadstone/checkpoint.h"

// Tokenizers, between the files of a model folder and GGUF's metadata.

namespace loadstone::models::tokenizer {

/// The `tokenizer.*` keys, from the files of a model folder, with `vocab_size` tokens. It warns
/// where llama.cpp may give some text other tokens, and throws for a tokenizer that it cannot run.
/// If llama.cpp needs a certain word in `general.name` to tokenize rightly, that key is set too.
Metadata tokenizer_metadata(const Checkpoint& model, std::int64_t vocab_size);

/// The metadata of the GGUF that `model` is a view of, with the keys that stand for its borrowed
/// files made anew. The other keys stay as they are.
Metadata with_borrowed_tokenizer(Metadata kept, const Checkpoint& model, std::int64_t vocab_size);

/// Sets `general.name` in metadata that has the keys of `tokenizer_metadata`. llama.cpp chooses by
/// this name which tokens strip the spaces beside them. So the name gains the word that the
/// tokenizer needs, and is left out if it has a word that would do harm.
void set_model_name(Metadata& metadata, const std::string& name);

/// The files of a model folder that a GGUF's tokenizer stands for. Nothing is read until they are
/// made. `file` is what warnings call the GGUF.
formats::DeferredFiles tokenizer_files(const Metadata& metadata, const std::string& file,
                                       const Limits& limits);

/// Whether the metadata has a list of tokens.
bool has_tokenizer(const Metadata& metadata);

/// For `eos_token_id` in `config.json`, in ascending order: the tokens that the metadata names as
/// ends of a reply, and those that `tokenizer_metadata` leaves llama.cpp to know by their text.
std::vector<std::int64_t> stop_token_ids(const Metadata& metadata);

}  // namespace loadstone::models::tokenizer
