#pragma once

#include <cstdint>
#include <optional>

#include "loadstone/checkpoint.h"
#include "models/tokenizer/outline.h"

// A model's rows and its configs must agree with a tokenizer that it is given.

namespace loadstone::ops {

/// A model's tokenizer before and after a change.
struct TokenizerChange {
  models::tokenizer::Outline old;
  models::tokenizer::Outline now;
  std::optional<std::int64_t> rows;  ///< Of the model's embedding, if that is known.
};

/// Throws if the model lacks the row of an ordinary token, of BOS or of EOS. It warns of any other
/// new token with no row: a padding token that was added for training often has none.
void check_rows_for_tokens(const TokenizerChange& change, const Checkpoint& model);

enum class IdsOf : std::uint8_t { OldTokenizer, NewTokenizer };
/// What becomes of a config's only EOS when the tokenizer has another. A list always keeps its ids.
enum class SingleEos : std::uint8_t { IsReplaced, StillStops };

/// The text of a config or a generation config with the new tokenizer's BOS, EOS and padding, as
/// transformers' `Trainer` sets them. Nothing if it has those already.
std::optional<std::string> with_token_ids(const SideFile& config, const TokenizerChange& change,
                                          IdsOf ids_of, SingleEos single_eos);

}  // namespace loadstone::ops
