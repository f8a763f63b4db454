#include <cmath>

#include "core/messages.h"
#include "models/gguf/key_writer.h"
#include "models/gguf/rope_keys.h"
#include "models/gguf/rope_names.h"

namespace loadstone::models::gguf {
namespace {

using formats::Settings;

/// A model with no full layer has only the rope of the others.
bool main_rope_is_full(const Hyperparameters& model) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.is_full_layer(layer)) return true;
  }
  return false;
}

double all_rate_of(const KeyWriter& file, const Settings& parameters) {
  if (file.llama_cpp().yarn_multiplier == YarnMultiplier::Unread) return 0;
  return parameters["mscale_all_dim"].number().value_or(0);
}

float growth_of(const KeyWriter& file, const Rope& rope, const Settings& parameters) {
  if (rope.type != "yarn") return 1;
  return static_cast<float>(
      rope.attention_factor /
      yarn_growth_in_llama_cpp(file.model().family(), rope.factor, all_rate_of(file, parameters)));
}

void write_yarn(KeyWriter& file, const Rope& rope, const Settings& parameters) {
  const Family& family = file.model().family();
  const Rope usual;
  const bool has_usual_betas =
      rope.beta_fast == usual.beta_fast && rope.beta_slow == usual.beta_slow;
  if (!rope.truncate || (!has_usual_betas && !file.llama_cpp().reads_yarn_betas)) {
    file.warn_or_refuse(
        file.llama_cpp().approximates_yarn,
        fmt::format("beta_fast, beta_slow and truncate are {}, {} and {}", rope.beta_fast,
                    rope.beta_slow, rope.truncate),
        fmt::format(
            "uses {}, {} and true{}", usual.beta_fast, usual.beta_slow,
            has_usual_betas ? "" : " unless it is given --yarn-beta-fast and --yarn-beta-slow"));
  }
  if (!has_usual_betas) {
    file.set_number(kYarnBetaFast, rope.beta_fast);
    file.set_number(kYarnBetaSlow, rope.beta_slow);
  }
  if (rope.truncate != usually_truncates(family)) file.set(kYarnTruncates, rope.truncate);
  file.set_size(kRopeContext, rope.original_max_position_embeddings);
  if (const double all_rate = all_rate_of(file, parameters); all_rate != 0) {
    file.set_number(kYarnMultiplier, all_rate * yarn_multiplier_unit(family));
  }
  if (const float growth = growth_of(file, rope, parameters); growth != 1)
    file.set(kRopeGrowth, growth);
}

void write_long_rope(KeyWriter& file, const Rope& rope, const Settings& parameters) {
  const std::int64_t pairs = keys::rotary_dim(file.model()) / 2;
  for (const auto& [key, tensor] : kLongRopeFactors) {
    std::vector<float> factors;
    for (const Settings& item : parameters[key].items()) {
      factors.push_back(static_cast<float>(positive(item).value_or(1)));
    }
    if (std::ssize(factors) != pairs)
      parameters[key].refuse(fmt::format("not a list of {} numbers", pairs));
    file.add_tensor(tensor, factors);
  }
  const auto context = static_cast<double>(rope.original_max_position_embeddings);
  const double usual_growth =
      rope.factor <= 1 ? 1 : std::sqrt(1 + std::log(rope.factor) / std::log(context));
  file.set(kRopeType, "longrope");
  file.set_size(kRopeContext, rope.original_max_position_embeddings);
  file.set_number(kRopeGrowth, positive(parameters["attention_factor"]).value_or(usual_growth));
}

/// Such a rope turns only the first pairs of a head, at the frequencies that they have in a whole
/// one.
void write_proportional_rope(KeyWriter& file, const Rope& rope, const Settings& parameters) {
  const Hyperparameters& model = file.model();
  const std::int64_t head_dim = model.size(keys::kHeadDim.key, model.layer_count() - 1);
  const bool is_whole = rope.type == "default";
  const double share =
      is_whole ? 1 : std::min(positive(parameters[keys::kRotaryShare.key]).value_or(1), 1.0);
  std::vector<float> divisors(
      static_cast<std::size_t>(share * static_cast<double>(head_dim)) / 2,
      static_cast<float>(is_whole ? 1 : positive(parameters["factor"]).value_or(1)));
  divisors.resize(head_dim / 2, kStillPairDivisor);
  file.add_tensor(kDivisorsTensor, divisors);
}

void write_sections(KeyWriter& file) {
  const Settings given = file.model().or_default(keys::kRopeSections.key);
  if (!given.is_set()) return;
  MetadataValue::List sections;
  std::int64_t pairs = 0;
  for (const Settings& item : given.items()) {
    const std::int64_t count = item.integer(0, INT32_MAX).value_or(0);
    pairs += count;
    sections.emplace_back(static_cast<std::int32_t>(count));
  }
  if (sections.size() != 3 || pairs == 0 || pairs > file.model().size(keys::kHeadDim.key)) {
    file.refuse("mrope_section is " + given.json(), "needs three counts that fit in a head");
  }
  sections.emplace_back(std::int32_t{0});
  file.set(kRopeSections, std::move(sections));
}

}  // namespace

void write_rope(KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const bool is_full = main_rope_is_full(model);
  const Rope rope = rope_of(model, is_full);
  const Settings parameters = model.rope_parameters(is_full);
  const RopeTensors tensors = file.llama_cpp().rope_tensors;
  file.set_number(kTheta, rope.theta);
  write_sections(file);
  if (tensors == RopeTensors::Proportional &&
      (rope.type == "proportional" || rope.type == "default")) {
    return write_proportional_rope(file, rope, parameters);
  }
  if (tensors == RopeTensors::Llama3 && rope.type == "llama3") {
    return file.add_tensor(kDivisorsTensor, frequency_divisors(rope, keys::rotary_dim(model)));
  }
  if (tensors == RopeTensors::LongRope && parameters[kLongRopeFactors.front().key].is_set()) {
    return write_long_rope(file, rope, parameters);  // Its type has had three names.
  }
  if (rope.type == "default") return;
  if (tensors == RopeTensors::Proportional || (rope.type != "linear" && rope.type != "yarn")) {
    file.refuse("rope_type is " + in_quotes(rope.type), "has no such rope");
  }
  file.set(kRopeType, rope.type);
  file.set_number(kRopeFactor, rope.factor);
  if (rope.type == "yarn") write_yarn(file, rope, parameters);
}

TensorMap rope_tensors(const Hyperparameters& model) {
  if (!has_rope(model.family()) || rope_of(model, main_rope_is_full(model)).type == "yarn")
    return {};
  KeyWriter file(model);
  write_rope(file);
  return std::move(file).finish().tensors;
}

void write_sliding_rope(KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const bool is_full = main_rope_is_full(model);
  const Rope main = rope_of(model, is_full);
  const Rope sliding = rope_of(model, false);
  const SlidingRope relation = model.family().sliding_rope;
  if (relation == SlidingRope::Same) {
    if (sliding != main)
      file.refuse("the sliding layers have a rope of their own", "has one for all");
    return;
  }
  if (sliding.type != "default") {
    file.refuse("the sliding layers' rope_type is " + in_quotes(sliding.type),
                "does not scale their rope");
  }
  if (relation == SlidingRope::Unscaled) {
    if (sliding.theta != main.theta)
      file.refuse("the sliding layers have a rope_theta of their own", "has one for all");
    return;
  }
  if (growth_of(file, main, model.rope_parameters(is_full)) != 1) {
    file.refuse(fmt::format("attention_factor is {}", main.attention_factor),
                "would apply it to the sliding layers too");
  }
  file.set_number(kSlidingTheta, sliding.theta);
}

}  // namespace loadstone::models::gguf
