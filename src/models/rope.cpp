#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/messages.h"
#include "models/blocks/keys.h"

namespace loadstone::models {
namespace {

using formats::Settings;

constexpr double kTurn = 2 * std::numbers::pi;

double yarn_attention_factor(const Settings& parameters, double factor) {
  const double rate = parameters["mscale"].number().value_or(0);
  const double all_rate = parameters["mscale_all_dim"].number().value_or(0);
  return rate != 0 && all_rate != 0 ? yarn_growth(factor, rate) / yarn_growth(factor, all_rate)
                                    : yarn_growth(factor);
}

double plain_frequency(double theta, std::int64_t pair, std::int64_t head_dim) {
  return std::pow(theta, -2 * static_cast<double>(pair) / static_cast<double>(head_dim));
}

/// How much of a pair's frequency is slowed by `factor`, from 0 to 1.
double slowed_share(const Rope& rope, std::int64_t pair, std::int64_t head_dim, double frequency) {
  const auto context = static_cast<double>(rope.original_max_position_embeddings);
  if (rope.type == "default") return 0;
  if (rope.type == "linear") return 1;
  if (rope.type == "llama3") {
    const double turns = context * frequency / kTurn;
    if (turns >= rope.high_freq_factor) return 0;
    if (turns <= rope.low_freq_factor) return 1;
    return (rope.high_freq_factor - turns) / (rope.high_freq_factor - rope.low_freq_factor);
  }
  if (rope.type == "yarn") {
    const auto size = static_cast<double>(head_dim);
    const auto pair_that_makes = [&](double turns) {
      return size / 2 * std::log(context / (turns * kTurn)) / std::log(rope.theta);
    };
    double first = pair_that_makes(rope.beta_fast);
    double last = pair_that_makes(rope.beta_slow);
    first = std::max(rope.truncate ? std::floor(first) : first, 0.0);
    last = std::min(rope.truncate ? std::ceil(last) : last, size - 1);
    const double width = last == first ? 0.001 : last - first;
    return std::clamp((static_cast<double>(pair) - first) / width, 0.0, 1.0);
  }
  fail(ErrorCode::Unsupported, "rope type {} is none of default, linear, llama3 and yarn",
       in_quotes(rope.type));
}

void require_whole_rotation(const Settings& settings) {
  const Settings share = settings["partial_rotary_factor"];
  if (share.number().value_or(1) != 1)
    share.refuse("and only 1 is supported", ErrorCode::Unsupported);
}

/// `original_positions` is the key of the config itself, which comes first.
Rope rope_from(const Settings& parameters, double theta, std::int64_t max_positions,
               const Settings& original_positions) {
  Rope rope;
  rope.theta = positive(parameters["rope_theta"]).value_or(theta);
  rope.type =
      parameters["rope_type"].text().value_or(parameters["type"].text().value_or(rope.type));
  if (rope.type == "mrope") rope.type = "default";  // Its sections are for images.
  if (rope.type == "default") return rope;

  rope.original_max_position_embeddings =
      (original_positions.is_set() ? original_positions
                                   : parameters["original_max_position_embeddings"])
          .integer(1, INT32_MAX)
          .value_or(max_positions);
  const auto needed = [&](const char* key) {
    if (!parameters[key].is_set()) parameters[key].refuse("and this rope type needs it");
    return *positive(parameters[key]);
  };
  if (rope.type == "linear" || rope.type == "llama3") {
    rope.factor = needed("factor");
  } else {
    rope.factor = positive(parameters["factor"])
                      .value_or(static_cast<double>(max_positions) /
                                static_cast<double>(rope.original_max_position_embeddings));
  }
  if (rope.type == "llama3") {
    rope.low_freq_factor = needed("low_freq_factor");
    rope.high_freq_factor = needed("high_freq_factor");
  } else if (rope.type == "yarn") {
    rope.beta_fast = positive(parameters["beta_fast"]).value_or(rope.beta_fast);
    rope.beta_slow = positive(parameters["beta_slow"]).value_or(rope.beta_slow);
    rope.truncate = parameters["truncate"].flag().value_or(rope.truncate);
    rope.attention_factor = positive(parameters["attention_factor"])
                                .value_or(yarn_attention_factor(parameters, rope.factor));
  }
  return rope;
}

}  // namespace

double yarn_growth(double factor, double rate) {
  return factor <= 1 ? 1 : 1 + 0.1 * rate * std::log(factor);
}

std::optional<double> positive(const Settings& setting) {
  const std::optional<double> value = setting.number();
  if (value && *value <= 0) setting.refuse("not above zero");
  return value;
}

bool has_rope(const Family& family) { return family.key(keys::kRopeTheta.key) != nullptr; }

Rope rope_of(const Hyperparameters& model, bool is_full) {
  const Family& family = model.family();
  const Settings& config = model.text_config();
  const Settings parameters = model.rope_parameters(is_full);
  if (family.key(keys::kRotaryShare.key) == nullptr) {
    require_whole_rotation(config);
    if (family.llama_cpp.rope_tensors != RopeTensors::Proportional || !is_full)
      require_whole_rotation(parameters);
  }
  const bool has_own_theta = !is_full && family.sliding_rope == SlidingRope::Own;
  double theta =
      *positive(model.or_default((has_own_theta ? keys::kSlidingTheta : keys::kRopeTheta).key));
  // A config may mix the two spellings. `rope_scaling` then wins, and keeps the other's theta.
  Settings newer = config[keys::kRopeParameters.key];
  if (newer[kFullAttention].exists()) newer = newer[is_full ? kFullAttention : kSlidingAttention];
  if (!has_own_theta) theta = positive(newer[keys::kRopeTheta.key]).value_or(theta);
  return rope_from(parameters, theta, model.size(keys::kPositions.key),
                   config["original_max_position_embeddings"]);
}

std::int64_t window_of(const Hyperparameters& model) {
  model[keys::kWindow.key].integer(1, INT32_MAX);  // It may be 0 only if it is not in use.
  return model.size(keys::kWindow.key);
}

std::int64_t keys::rotary_dim(const Hyperparameters& model) {
  const std::int64_t head_dim = model.size(kHeadDim.key);
  const Settings share = model.or_default(kRotaryShare.key);
  if (positive(share).value_or(1) > 1) share.refuse("more than the whole");
  return static_cast<std::int64_t>(static_cast<double>(head_dim) * share.number().value_or(1));
}

std::vector<float> Rope::frequencies(std::int64_t head_dim) const {
  std::vector<float> all;
  for (std::int64_t pair = 0; pair < head_dim / 2; ++pair) {
    const double plain = plain_frequency(theta, pair, head_dim);
    const double share = slowed_share(*this, pair, head_dim, plain);
    all.push_back(static_cast<float>(std::lerp(plain, plain / factor, share)));
  }
  return all;
}

std::vector<float> frequency_divisors(const Rope& rope, std::int64_t head_dim) {
  std::vector<float> all;
  for (std::int64_t pair = 0; pair < head_dim / 2; ++pair) {
    const double share =
        slowed_share(rope, pair, head_dim, plain_frequency(rope.theta, pair, head_dim));
    all.push_back(static_cast<float>(1 / std::lerp(1.0, 1 / rope.factor, share)));
  }
  return all;
}

std::optional<Rope> rope_with_divisors(double theta, std::span<const float> divisors) {
  constexpr std::int64_t kLlama3Context = 8192;
  constexpr float kRounding = 1e-5F;
  const std::int64_t pairs = std::ssize(divisors);
  const auto fits = [&](const Rope& rope) {
    return std::ranges::equal(frequency_divisors(rope, 2 * pairs), divisors,
                              [](float a, float b) { return std::abs(a - b) <= kRounding * a; });
  };
  Rope rope{.theta = theta};
  if (fits(rope)) return rope;
  rope.type = "llama3";
  rope.factor = divisors.back();
  rope.original_max_position_embeddings = kLlama3Context;
  if (fits(rope)) return rope;

  // The slowed share is a line in the number of turns, cut off at 0 and 1. Two pairs on its slope
  // give it. A slope with fewer is steep enough if it is drawn to one of its two neighbours.
  const auto turns = [&](std::int64_t pair) {
    return kLlama3Context * plain_frequency(theta, pair, 2 * pairs) / kTurn;
  };
  const auto share = [&](std::int64_t pair) {
    return (1 - 1 / double{divisors[pair]}) / (1 - 1 / rope.factor);
  };
  const std::int64_t first =
      std::ranges::find_if(divisors, [](float each) { return each != 1; }) - divisors.begin();
  const std::int64_t end = std::ranges::find(divisors, divisors.back()) - divisors.begin();
  for (const auto& [a, b] : {std::pair{first, end - 1}, {first - 1, first}, {end - 1, end}}) {
    if (a < 0 || a >= b) continue;
    const double width = (turns(a) - turns(b)) / (share(b) - share(a));
    rope.high_freq_factor = turns(a) + share(a) * width;
    rope.low_freq_factor = rope.high_freq_factor - width;
    if (rope.low_freq_factor > 0 && width > 0 && fits(rope)) return rope;
  }
  return std::nullopt;
}

}  // namespace loadstone::models
