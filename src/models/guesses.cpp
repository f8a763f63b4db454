#include "models/guesses.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <array>

namespace loadstone::models {
namespace {

struct ClassGuess {
  WeightClass kind;
  const char* pattern;
};

/// The first that occurs in a name decides. Each has llama.cpp's names and transformers'.
constexpr std::array<ClassGuess, 12> kClassGuesses{{
    {WeightClass::Norm, R"(norm\.weight)"},
    {WeightClass::Router,
     R"(ffn_gate_inp|\.(mlp|block_sparse_moe)\.gate\.|\.(gate|router)\.weight$)"},
    {WeightClass::Table,
     R"(^position_embd|^token_types|conv1d|shortconv\.conv|attn_rel_b|altup|laurel)"
     R"(|per_layer_model_proj|time_mix_(first|[wavg][012]|decay_w[12]|lerp_fused)\.)"},
    {WeightClass::Head, R"(^output\.weight$|lm_head\.weight$)"},
    {WeightClass::Embedding, R"(^(per_layer_)?token_embd\.weight$|embed_tokens\.weight$)"},
    {WeightClass::Values, R"(\.(attn_v|v_proj|attn_qkv|qkv_proj|attn_kv_b)\.)"},
    {WeightClass::Down, R"(\.ffn_down|\.down_proj\.)"},
    {WeightClass::Keys, R"(\.(attn_k|k_proj)\.)"},
    {WeightClass::Queries, R"(\.(attn_q|q_proj)\.)"},
    {WeightClass::Up, R"(\.ffn_up|\.(up|gate_up)_proj\.)"},
    {WeightClass::Gate, R"(\.ffn_gate|\.gate_proj\.)"},
    {WeightClass::AttentionOutput, R"(\.(attn_output|o_proj)\.)"},
}};

WeightClass guess_class(const std::string& name) {
  static const RE2::Set patterns = [] {
    RE2::Set set(RE2::Latin1, RE2::UNANCHORED);
    for (const ClassGuess& guess : kClassGuesses) set.Add(guess.pattern, nullptr);
    set.Compile();
    return set;
  }();
  std::vector<int> found;
  return patterns.Match(name, &found) ? kClassGuesses.at(std::ranges::min(found)).kind
                                      : WeightClass::Matrix;
}

constexpr std::array<std::string_view, 2> kVisionModules{"vision_tower.", "multi_modal_projector."};

}  // namespace

std::string without_trainer_wrappers(std::string name) {
  if (name.starts_with('_') || name.find("._") != std::string::npos) {
    static const RE2 inner(R"(\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.)",
                           RE2::Latin1);
    RE2::GlobalReplace(&name, inner, "");
  }
  constexpr std::string_view kDataParallel = "module.";
  while (name.starts_with(kDataParallel)) name.erase(0, kDataParallel.size());
  return name;
}

std::string bare_name(std::string name, std::string_view model_type) {
  name = without_trainer_wrappers(std::move(name));
  const std::array<std::string_view, 6> wrappers{"model",       "language_model", "text_model",
                                                 "transformer", "roberta",        model_type};
  std::size_t start = 0;
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', start)) {
    if (std::ranges::count(wrappers, std::string_view(name).substr(start, dot - start)) == 0) break;
    start = dot + 1;
  }
  name.erase(0, start);
  // Files have this level inside the tower, and newer versions of transformers do not.
  constexpr std::string_view kLevel = "vision_model.";
  const std::string_view tower = kVisionModules.front();
  if (name.starts_with(tower) && std::string_view(name).substr(tower.size()).starts_with(kLevel)) {
    name.erase(tower.size(), kLevel.size());
  }
  return name;
}

schemes::WeightTraits guess_traits(const std::string& name) {
  static const RE2 layer(R"((?:^|\.)(?:blk|layers)\.(\d{1,6})\.)", RE2::Latin1);
  schemes::WeightTraits traits{.kind = guess_class(name)};
  if (int number = 0; RE2::PartialMatch(name, layer, &number)) traits.layer = number;
  static const RE2 tower(
      R"((^|\.)(visual|vision_\w+|audio_\w+|embed_(vision|audio)|mlp1|\w+_projector)\.)",
      RE2::Latin1);
  static const RE2 router(R"(\.(router|shared_expert_gate)\.)", RE2::Latin1);
  traits.is_tower = RE2::PartialMatch(name, tower);
  traits.is_linear_of_body =
      !is_embedding_module(schemes::module_of(name)) && !RE2::PartialMatch(name, router);
  traits.is_vision = std::ranges::any_of(kVisionModules, [&](std::string_view module) {
    return name.find(module) != std::string::npos;
  });
  return traits;
}

const Extras& vision_tower() {
  static const Extras tower = [] {
    Extras extras{{}, kVisionTower};
    for (const std::string_view module : kVisionModules) {
      extras.globs.push_back(std::string("*").append(module).append("*"));
    }
    return extras;
  }();
  return tower;
}

std::span<const std::string_view> token_embedding_modules() {
  // An encoder-decoder's `shared` comes first, since it may store copies under the other names.
  static constexpr std::array<std::string_view, 7> kModules{
      "shared",         "embed_tokens", "wte",       "word_embeddings",
      "tok_embeddings", "embed_in",     "embeddings"};
  return kModules;
}

bool is_embedding_module(std::string_view module) {
  const std::string_view name = module.substr(module.rfind('.') + 1);
  return std::ranges::count(token_embedding_modules(), name) != 0 || name == "wpe" ||
         name == "embed_positions" || name == "embed_tokens_per_layer" ||
         name.ends_with("embedding") || name.ends_with("embeddings");
}

bool has_conv1d_layers(std::string_view model_type) {
  return std::ranges::count(
             std::array{"", "openai-gpt", "imagegpt", "decision_transformer", "clvp"},
             model_type) != 0;
}

bool is_named_as_conv1d(std::string_view module) {
  return std::ranges::any_of(std::array{"c_attn", "q_attn", "c_proj", "c_fc"},
                             [&](const char* ending) { return module.ends_with(ending); });
}

}  // namespace loadstone::models
