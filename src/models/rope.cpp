#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/messages.h"

namespace loadstone::models {
namespace {

using formats::Settings;

constexpr double kTurn = 2 * std::numbers::pi;

double yarn_attention_factor(const Settings& parameters, double factor) {
  const auto growth = [&](double rate) {
    return factor <= 1 ? 1 : 1 + 0.1 * rate * std::log(factor);
  };
  const double rate = parameters["mscale"].number().value_or(0);
  const double all_rate = parameters["mscale_all_dim"].number().value_or(0);
  return rate != 0 && all_rate != 0 ? growth(rate) / growth(all_rate) : growth(1);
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

}  // namespace

std::optional<double> positive(const Settings& setting) {
  const std::optional<double> value = setting.number();
  if (value && *value <= 0) setting.refuse("not above zero");
  return value;
}

void require_whole_rotation(const Settings& settings) {
  const Settings share = settings["partial_rotary_factor"];
  if (share.number().value_or(1) != 1)
    share.refuse("and only 1 is supported", ErrorCode::Unsupported);
}

Rope read_rope(const Settings& parameters, double theta, std::int64_t max_positions,
               const Settings& original_positions) {
  require_whole_rotation(parameters);
  Rope rope;
  rope.theta = positive(parameters["rope_theta"]).value_or(theta);
  rope.type =
      parameters["rope_type"].text().value_or(parameters["type"].text().value_or(rope.type));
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

std::vector<float> Rope::frequencies(std::int64_t head_dim) const {
  std::vector<float> all;
  for (std::int64_t pair = 0; pair < head_dim / 2; ++pair) {
    const double plain =
        std::pow(theta, -2 * static_cast<double>(pair) / static_cast<double>(head_dim));
    const double share = slowed_share(*this, pair, head_dim, plain);
    all.push_back(static_cast<float>(std::lerp(plain, plain / factor, share)));
  }
  return all;
}

}  // namespace loadstone::models
