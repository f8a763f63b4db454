#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/rope_keys.h"
#include "models/gguf/rope_names.h"

namespace loadstone::models::gguf {
namespace {

using Json = ConfigMaker::Json;

constexpr double kUsualTheta = 10'000;

/// `in_ollama` is the key that Ollama's own converter writes instead.
double theta_at(const ModelKeys& file, std::string_view key, std::string_view in_ollama,
                double otherwise) {
  return file.number(key).value_or(file.number(in_ollama).value_or(otherwise));
}

/// A share with which transformers, which rounds down, turns so many of a head's values.
double share_of(std::int64_t turned, std::int64_t head_dim) {
  const double share = static_cast<double>(turned) / static_cast<double>(head_dim);
  return share * static_cast<double>(head_dim) < static_cast<double>(turned)
             ? std::nextafter(share, 2)
             : share;
}

Json yarn_from_keys(ConfigMaker& config, double factor, double growth) {
  const ModelKeys& file = config.file();
  const Family& family = config.family();
  Json yarn{{"rope_type", "yarn"},
            {"factor", factor},
            {"original_max_position_embeddings",
             file.size(kRopeContext, config.size(keys::kPositions.key))}};
  if (const auto beta = file.number(kYarnBetaFast)) yarn["beta_fast"] = *beta;
  if (const auto beta = file.number(kYarnBetaSlow)) yarn["beta_slow"] = *beta;
  if (!file.flag(kYarnTruncates).value_or(usually_truncates(family))) yarn["truncate"] = false;
  double all_rate = 0;
  if (family.llama_cpp.yarn_multiplier != YarnMultiplier::Unread && file.has(kYarnMultiplier)) {
    all_rate = *file.number(kYarnMultiplier) / yarn_multiplier_unit(family);
    yarn["mscale_all_dim"] = all_rate;
    yarn["mscale"] =
        family.llama_cpp.yarn_multiplier == YarnMultiplier::ScalesScores ? all_rate : 1;
  }
  // llama.cpp's converter copies the config's own to this key, which llama.cpp does not read.
  if (const auto copied = file.number("rope.scaling.yarn_attn_factor"))
    yarn["attention_factor"] = *copied;
  if (growth != 1)
    yarn["attention_factor"] = growth * yarn_growth_in_llama_cpp(family, factor, all_rate);
  return yarn;
}

Json scaling_from_keys(ConfigMaker& config) {
  const ModelKeys& file = config.file();
  const std::string type =
      file.find(kRopeType) != nullptr ? file.find(kRopeType)->text() : "linear";
  const double factor =
      file.number(kRopeFactor).value_or(file.number("rope.scale_linear").value_or(0));
  const double growth = file.number(kRopeGrowth).value_or(1);
  if (type == "yarn" && factor != 0) return yarn_from_keys(config, factor, growth);
  if (type != "none" && type != "linear" && type != "yarn") {
    file.refuse(kRopeType, "not none, linear or yarn", ErrorCode::Unsupported);
  }
  if (growth != 1) file.refuse(kRopeGrowth, "which only yarn can say", ErrorCode::Unsupported);
  if (type == "none" || factor == 0 || factor == 1) return nullptr;
  return {{"rope_type", type}, {"factor", factor}};
}

[[noreturn]] void refuse_divisors(const ConfigMaker& config, std::string_view type,
                                  std::int64_t head_dim) {
  fail(ErrorCode::Unsupported, "{}: tensor {} holds no {} rope for heads of {} dimensions",
       config.file().checkpoint().name(), in_quotes(kDivisorsTensor), type, head_dim);
}

Json llama3_from_tensor(ConfigMaker& config, double theta, std::int64_t head_dim) {
  const std::optional<Rope> rope =
      rope_with_divisors(theta, *config.spend_tensor(kDivisorsTensor, head_dim / 2));
  if (!rope) refuse_divisors(config, "llama3", head_dim);
  if (rope->type == "default") return nullptr;
  return {{"rope_type", rope->type},
          {"factor", rope->factor},
          {"low_freq_factor", rope->low_freq_factor},
          {"high_freq_factor", rope->high_freq_factor},
          {"original_max_position_embeddings", rope->original_max_position_embeddings}};
}

Json proportional_from_tensor(ConfigMaker& config) {
  const std::int64_t head_dim = config.file().size(keys::kHeadDim.gguf);
  const std::vector<float> divisors = *config.spend_tensor(kDivisorsTensor, head_dim / 2);
  const auto still =
      std::ranges::find_if(divisors, [&](float each) { return each != divisors.front(); });
  if (!std::all_of(still, divisors.end(), [](float each) { return each >= kStillPairDivisor; })) {
    refuse_divisors(config, "proportional", head_dim);
  }
  Json rope{{"rope_type", "proportional"},
            {keys::kRotaryShare.key, share_of(2 * (still - divisors.begin()), head_dim)}};
  if (divisors.front() != 1) rope["factor"] = divisors.front();
  return rope;
}

Json long_rope_from_tensors(ConfigMaker& config, std::int64_t turned) {
  const ModelKeys& file = config.file();
  file.pass_over(kRopeType);
  Json rope{{"rope_type", "longrope"},
            {"type", "longrope"},
            {"attention_factor", file.number(kRopeGrowth).value_or(1)}};
  for (const auto& [key, tensor] : kLongRopeFactors) {
    rope[key] = config.spend_tensor(tensor, turned / 2).value_or(std::vector<float>(turned / 2, 1));
  }
  return rope;
}

/// Null for a plain rope.
Json scaling_of(ConfigMaker& config, double theta, std::int64_t turned) {
  const Checkpoint& model = config.file().checkpoint();
  const RopeTensors tensors = config.family().llama_cpp.rope_tensors;
  if (tensors == RopeTensors::LongRope && model.contains(kLongRopeFactors.front().tensor)) {
    return long_rope_from_tensors(config, turned);
  }
  Json scaling = scaling_from_keys(config);
  if (tensors == RopeTensors::None || tensors == RopeTensors::LongRope ||
      !model.contains(kDivisorsTensor)) {
    return scaling;
  }
  if (!scaling.is_null()) {
    config.file().refuse(kRopeFactor,
                         fmt::format("and no config can scale {} further", kDivisorsTensor),
                         ErrorCode::Unsupported);
  }
  return tensors == RopeTensors::Llama3 ? llama3_from_tensor(config, theta, turned)
                                        : proportional_from_tensor(config);
}

/// Gives how many values of a head turn.
std::int64_t read_rotary_share(ConfigMaker& config) {
  const std::int64_t head_dim = config.size(keys::kHeadDim.key);
  if (config.family().key(keys::kRotaryShare.key) == nullptr) return head_dim;
  const std::int64_t turned = config.file().size(keys::kRotaryDim.gguf, head_dim);
  if (turned > head_dim || head_dim == 0)
    config.file().refuse(keys::kRotaryDim.gguf, "more than a head has");
  config[keys::kRotaryShare.key] = share_of(turned, head_dim);
  return turned;
}

}  // namespace

/// The older spelling is always written, since every version of transformers and mlx-lm reads it.
void read_rope(ConfigMaker& config) {
  const ModelKeys& file = config.file();
  const Family& family = config.family();
  const double theta = theta_at(file, kTheta, "rope.global.freq_base", kUsualTheta);
  config[keys::kRopeTheta.key] = theta;
  double sliding_theta = theta;
  if (family.sliding_rope == SlidingRope::Own) {
    config[keys::kSlidingTheta.key] = sliding_theta =
        theta_at(file, kSlidingTheta, "rope.local.freq_base", kUsualTheta);
  } else if (file.number(kSlidingTheta).value_or(theta) != theta) {
    file.refuse(kSlidingTheta, "and no config gives the sliding layers a theta of their own",
                ErrorCode::Unsupported);
  }

  Json rope = scaling_of(config, theta, read_rotary_share(config));
  file.pass_over(kRopeContext);  // Only a scaled rope has a use for these two.
  file.pass_over(kRopeFinetuned);
  if (family.key(keys::kRopeSections.key) != nullptr) {
    std::vector<std::int64_t> sections = file.list(kRopeSections);
    if (sections.size() != 4) file.refuse(kRopeSections, "not a list of four counts");
    sections.pop_back();
    config.rope()[std::string(keys::kRopeSections.key)] = sections;
  }
  const bool has_newer_spelling = family.key(keys::kRopeParameters.key) != nullptr;
  const bool has_older_spelling =
      !rope.is_null() && family.llama_cpp.rope_tensors != RopeTensors::Proportional;
  if (rope.is_null()) rope["rope_type"] = "default";
  if (!config.rope().is_null()) rope.update(config.rope());
  if (has_older_spelling) config["rope_scaling"] = rope;
  if (!has_newer_spelling) return;
  rope["rope_theta"] = theta;
  if (family.key(keys::kRotaryShare.key) != nullptr)
    rope[std::string(keys::kRotaryShare.key)] = config[keys::kRotaryShare.key];
  if (family.sliding_rope != SlidingRope::Same) {
    rope = {{kFullAttention, rope},
            {kSlidingAttention, {{"rope_type", "default"}, {"rope_theta", sliding_theta}}}};
  }
  config[keys::kRopeParameters.key] = std::move(rope);
}

}  // namespace loadstone::models::gguf
