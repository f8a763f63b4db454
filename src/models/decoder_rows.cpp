#include "models/decoder_rows.h"

#include <map>

#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/formula.h"
#include "models/module_names.h"

namespace loadstone::models {

const TensorRows& decoder_rows(bool sandwich_norms) {
  static const TensorRows plain = llama_rows({.qk_norm = true});
  static const TensorRows sandwiched = llama_rows({.qk_norm = true, .sandwich_norms = true});
  return sandwich_norms ? sandwiched : plain;
}

Shape decoder_shape(const Config& config, std::string_view role) {
  static const std::map<std::string_view, std::int64_t Config::*> sizes{
      {keys::kVocabSize.key, &Config::vocab_size},
      {keys::kHiddenSize.key, &Config::hidden_size},
      {keys::kMlpSize.key, &Config::intermediate_size},
      {keys::kHeads.key, &Config::num_attention_heads},
      {keys::kKeyHeads.key, &Config::num_key_value_heads},
      {keys::kHeadDim.key, &Config::head_dim}};
  return evaluate_shape(find_role(decoder_rows(config.sandwich_norms), role)->shape,
                        [&](std::string_view key) { return config.*sizes.at(key); });
}

std::string usual_name(std::string_view role) {
  return ModuleNames::usual(kUsualBodyPrefix).module({find_role(decoder_rows(false), role)});
}

std::string name_in_layer(std::string_view role, bool sandwich_norms) {
  const std::string_view name = find_role(decoder_rows(sandwich_norms), role)->hub;
  return std::string(name.substr(name.find("}.") + 2));
}

}  // namespace loadstone::models
