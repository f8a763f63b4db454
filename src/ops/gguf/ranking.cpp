#include "ops/gguf/ranking.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "models/blocks/decoder.h"
#include "models/pieces.h"

namespace loadstone::ops {
namespace {

using models::gguf::kRankingTokens;
using models::gguf::Pooling;

/// Where `entries` has the weight of this role. It is their number if they do not.
std::size_t index_of_role(const models::Family& family, std::string_view role,
                          const engine::Entries& entries) {
  const std::string name = models::ModuleNames::in_gguf().weight({family.tensor(role)});
  return std::ranges::find(entries.infos, name, &TensorInfo::name) - entries.infos.begin();
}

/// Only a name tells: the folder's, the one in the config, or the title of the model card.
bool is_named_as_reranker(const models::Model& model, const Metadata& metadata) {
  const auto own = metadata.find("general.name");
  const std::optional<SideFile> card = model.checkpoint().side_file("README.md");
  const std::string name = to_lower(fmt::format("{}-reranker", model.family()->title));
  const auto has = [](std::string_view text, std::string_view part) {
    return to_lower(text).find(part) != std::string::npos;
  };
  return (own != metadata.end() && has(own->second.text(), name)) ||
         has(model.hyperparameters().whole_config()["_name_or_path"].json(), name) ||
         (card && has(card->content, "# " + name));
}

/// The rows of the head for `kRankingTokens`.
engine::StepPtr rows_of_answers(const models::Model& model, const engine::Entries& entries,
                                const Metadata& metadata) {
  std::size_t head = index_of_role(*model.family(), models::kHeadRole, entries);
  if (head == entries.steps.size())
    head = index_of_role(*model.family(), models::kEmbeddingRole, entries);
  const auto& tokens = std::get<MetadataValue::List>(metadata.at("tokenizer.ggml.tokens").value());
  std::vector<engine::StepPtr> rows;
  for (const std::string_view answer : kRankingTokens) {
    const auto token = std::ranges::find(tokens, MetadataValue(answer));
    if (token == tokens.end()) {
      fail(ErrorCode::Unsupported,
           "{}: a reranker answers with the token {}, which its tokenizer lacks",
           model.checkpoint().name(), in_quotes(answer));
    }
    rows.push_back(models::piece_of(entries.steps[head], 0, {token - tokens.begin(), 1}));
  }
  return models::joined(std::move(rows), 0);
}

void add_ranking_prompt(std::string_view prompt, Metadata& metadata) {
  if (!metadata.emplace("tokenizer.chat_template.rerank", prompt).second) return;
  MetadataValue& names = metadata["tokenizer.chat_templates"];
  const auto* earlier = std::get_if<MetadataValue::List>(&names.value());
  MetadataValue::List all = earlier != nullptr ? *earlier : MetadataValue::List();
  all.emplace_back("rerank");
  names = std::move(all);
}

}  // namespace

std::optional<Pooling> add_ranking(const models::Model& model, engine::Entries& entries,
                                   Metadata& metadata) {
  const models::Family& family = *model.family();
  const models::TensorRow* classifier = family.tensor(models::kClassifierRole);
  if (classifier == nullptr) return std::nullopt;
  const std::string_view prompt = family.llama_cpp.ranking_prompt;
  const std::size_t index = index_of_role(family, models::kClassifierRole, entries);
  Pooling ranking{.type = Pooling::Type::Rank};
  if (index == entries.steps.size()) {
    if (prompt.empty() || !metadata.contains("tokenizer.ggml.tokens") ||
        !(family.llama_cpp.always_ranks || is_named_as_reranker(model, metadata))) {
      return std::nullopt;
    }
    entries.add(models::ModuleNames::in_gguf().weight({classifier}),
                rows_of_answers(model, entries, metadata));
    ranking.labels.assign(kRankingTokens.begin(), kRankingTokens.end());
    add_ranking_prompt(prompt, metadata);
    return ranking;
  }

  const formats::Settings& config = model.hyperparameters().whole_config();
  if (!model.hyperparameters().is_classifier()) {
    config["architectures"].refuse("and llama.cpp applies a classifier only to a whole text",
                                   ErrorCode::Unsupported);
  }
  const engine::StepPtr scores = entries.steps[index];
  for (std::int64_t i = 0; i < scores->shape().front(); ++i) {
    ranking.labels.push_back(
        config["id2label"][std::to_string(i)].text().value_or(fmt::format("LABEL_{}", i)));
  }
  if (prompt.empty()) return ranking;
  add_ranking_prompt(prompt, metadata);
  // The softmax of one score is always 1. Beside a score of 0, it is that score's sigmoid.
  if (ranking.labels.size() == 1) {
    entries.steps[index] = models::joined({scores, models::zero_rows(*scores, 1)}, 0);
    entries.infos[index] = engine::info_of(entries.infos[index].name, *entries.steps[index]);
    ranking.labels.push_back("not " + ranking.labels.front());
  }
  return ranking;
}

}  // namespace loadstone::ops
