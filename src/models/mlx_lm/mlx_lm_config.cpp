#include "models/mlx_lm/mlx_lm_config.h"

#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "models/blocks/keys.h"
#include "models/rope.h"
#include "schemes/config_entries.h"

namespace loadstone::models {
namespace {

using formats::Json;

void set_unless_given(Json& text, std::string_view key, Json value) {
  Json& entry = text[std::string(key)];
  if (entry.is_null()) entry = std::move(value);
}

void spell_out_rope(Json& text, const Hyperparameters& sizes) {
  if (!has_rope(sizes.family())) return;
  if (sizes.family().sliding_rope == SlidingRope::Own) {
    // Most models with two ropes are younger than `rope_parameters`, and mlx-lm reads it for them.
    if (!sizes.family().mlx_lm.reads_hub_layout) return;
    text[std::string(keys::kSlidingTheta.key)] = rope_of(sizes, false).theta;
  }
  text[std::string(sizes.family().key(keys::kRopeTheta.key)->spelling())] =
      rope_of(sizes, true).theta;
  Json scaling = Json::parse(sizes.rope_parameters(true).json());
  Json type = formats::member(scaling, "rope_type");
  if (type.is_null()) type = formats::member(scaling, "type");
  if (!type.is_string() || type == "default") return set_unless_given(text, "rope_scaling", {});
  scaling.erase("rope_theta");
  scaling["rope_type"] = type;
  scaling["type"] = type;
  text["rope_scaling"] = std::move(scaling);
}

/// mlx-lm knows which layers are full only by their period.
void spell_out_period(Json& text, const Hyperparameters& sizes) {
  const LayerTypes& types = sizes.family().layer_types;
  if (sizes.family().key(types.period) == nullptr) return;
  int period = 1;
  while (period <= sizes.layer_count() && !sizes.is_full_layer(period - 1)) ++period;
  for (int layer = 0; layer < sizes.layer_count(); ++layer) {
    if (sizes.is_full_layer(layer) == types.is_full_in(period, layer)) continue;
    fail(ErrorCode::Unsupported, "{}: layer_types is irregular, and mlx-lm follows {}",
         sizes.text_config().file(), types.period);
  }
  text[std::string(types.period)] = period;
}

void spell_out_defaults(Json& text, const Hyperparameters& sizes) {
  for (const KeyRow& row : sizes.family().keys) {
    const bool is_rope = row.key == keys::kRopeTheta.key || row.key == keys::kSlidingTheta.key ||
                         row.key == keys::kRopeParameters.key;
    if (row.place == KeyPlace::Derived || is_rope) continue;
    if (!formats::member(text, std::string(row.spelling()).c_str()).is_null()) continue;
    if (const formats::Settings value = sizes[row.key]; value.is_set()) {
      text[std::string(row.spelling())] = Json::parse(value.json());
    } else if (row.type == KeyType::Size && !row.formula.empty()) {
      text[std::string(row.spelling())] = sizes.size(row.key);
    }
  }
}

void require_what_mlx_lm_assumes(const Json& text, const Hyperparameters& sizes, bool is_tied) {
  const InMlxLm& mlx_lm = sizes.family().mlx_lm;
  const std::string& file = sizes.text_config().file();
  for (const auto& [key, formula] : mlx_lm.assumed_sizes) {
    if (sizes.size(key) == sizes.evaluate(formula)) continue;
    fail(ErrorCode::Unsupported, "{}: {} is {}, and mlx-lm takes it to be {}", file,
         sizes.family().key(key)->spelling(), sizes.size(key), formula);
  }
  for (const std::string_view key : mlx_lm.needed_keys) {
    if (!formats::member(text, std::string(key).c_str()).is_null()) continue;
    fail(ErrorCode::Unsupported, "{}: {} is null, and mlx-lm needs it", file, key);
  }
  if (mlx_lm.head == (is_tied ? MlxLmHead::NeverTied : MlxLmHead::AlwaysTied)) {
    fail(ErrorCode::Unsupported, "{}: the head is {}tied to the embedding, and mlx-lm's {} {} is",
         file, is_tied ? "" : "not ", sizes.family().title, is_tied ? "never" : "always");
  }
}

/// The config of a multimodal model that has only this text model.
Json around_text_config(Json text, const Family& family) {
  Json whole{{"model_type", family.model_types.front()}};
  for (const char* key : {"architectures", "dtype", "torch_dtype", "eos_token_id"}) {
    if (text.contains(key)) whole[key] = text[key];
  }
  text["model_type"] = family.model_types.back();
  whole[schemes::kTextConfig] = std::move(text);
  return whole;
}

}  // namespace

std::string config_with_older_rope(const SideFile& config, const Hyperparameters& sizes) {
  return formats::edited_json(config, [&](Json& whole) {
    Json& text = *schemes::models_in(whole).front();
    spell_out_rope(text, sizes);
    if (sizes.family().sliding_rope == SlidingRope::Own) spell_out_period(text, sizes);
  });
}

std::string config_for_mlx_lm(const SideFile& config, const Hyperparameters& sizes, bool is_tied) {
  const Family& family = sizes.family();
  return formats::edited_json(config, [&](Json& whole) {
    if (family.mlx_lm.needs_text_config && !sizes.is_multimodal())
      whole = around_text_config(whole, family);
    Json& text = *schemes::models_in(whole).front();
    for (const auto& [key, formula] : family.mlx_lm.own_keys)
      set_unless_given(text, key, sizes.evaluate(formula, sizes.layer_count() - 1));
    spell_out_rope(text, sizes);
    spell_out_period(text, sizes);
    spell_out_defaults(text, sizes);
    require_what_mlx_lm_assumes(text, sizes, is_tied);
    // mlx-lm's multimodal models differ on which of the two parts they read these in.
    for (Json* part : schemes::models_in(whole)) {
      (*part)[std::string(keys::kTied.key)] = is_tied;
      (*part)[std::string(keys::kVocabSize.key)] = sizes.size(keys::kVocabSize.key);
    }
  });
}

}  // namespace loadstone::models
