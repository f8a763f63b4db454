#include "models/gguf/config_json.h"

#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "models/gguf/hyperparameters.h"
#include "models/gguf/keys.h"
#include "models/rope.h"

namespace loadstone::models::gguf {
namespace {

using Json = nlohmann::json;

constexpr double kUsualTheta = 10'000;

class ConfigMaker {
 public:
  explicit ConfigMaker(const Checkpoint& model)
      : model_(model), keys_(model), architecture_(keys_.architecture()) {}

  std::string make() {
    json_["architectures"] = Json::array({architecture_.causal_class});
    json_["model_type"] = architecture_.model_types.back();
    const DTypeInfo& type = dtype_info(engine::main_dtype(model_.infos()).value_or(DType::F32));
    json_["dtype"] = type.kind == DTypeKind::Float ? type.long_name : "float32";
    add_sizes();
    add_parts();
    add_rope();
    if (architecture_.llama_cpp.window_period != 0) add_windows();
    add_token_ids();
    return json_.dump(2) + '\n';
  }

 private:
  void add_sizes() {
    if (keys_.number("expert_count").value_or(0) != 0) {
      keys_.refuse("expert_count", "and a mixture of experts is not read as a model",
                   ErrorCode::Unsupported);
    }
    const Shape& embedding = model_.info(kEmbeddingTensor).shape;
    json_["vocab_size"] = embedding.empty() ? 1 : embedding.front();
    json_["num_hidden_layers"] = layers_ = keys_.size(kLayers);
    if (layers_ > std::ssize(model_.infos())) keys_.refuse(kLayers, "more than there are tensors");
    json_["max_position_embeddings"] = keys_.size(kContext);
    json_["intermediate_size"] = keys_.size(kMlpSize);
    const std::int64_t hidden_size = keys_.size(kHiddenSize);
    const std::int64_t heads = keys_.size(kHeads);
    json_["hidden_size"] = hidden_size;
    json_["num_attention_heads"] = heads;
    json_["num_key_value_heads"] = keys_.size(kKeyHeads, heads);
    json_["head_dim"] = head_dim_ = keys_.size(kKeyLength, hidden_size / heads);
    for (const char* key : {kValueLength, kRopeLength}) {
      if (keys_.size(key, head_dim_) == head_dim_) continue;
      keys_.refuse(key, fmt::format("not the {} of a key", head_dim_), ErrorCode::Unsupported);
    }
    if (architecture_.llama_cpp.layers_scaled_by_hidden_size != 0) {
      json_["query_pre_attn_scalar"] =
          score_scalar(architecture_, layers_, hidden_size / heads, head_dim_);
    }
  }

  void add_parts() {
    const std::optional<double> epsilon = keys_.number(kEpsilon);
    if (!epsilon) keys_.refuse(kEpsilon, "and the model needs it");
    json_["rms_norm_eps"] = *epsilon;
    json_["tie_word_embeddings"] = !model_.contains(kHeadTensor);
    if (model_.contains("blk.0.attn_output.bias")) json_["attention_bias"] = true;
    if (model_.contains("blk.0.ffn_up.bias")) json_["mlp_bias"] = true;
    if (const double cap = keys_.number(kSoftcapping).value_or(0); cap != 0) {
      json_["final_logit_softcapping"] = cap;
    }
    if (keys_.number("attention.scale").value_or(0) != 0) {
      keys_.refuse("attention.scale", "which no config can say", ErrorCode::Unsupported);
    }
    if (const MetadataValue* causal = keys_.find("attention.causal");
        causal != nullptr && *causal != MetadataValue(true)) {
      keys_.refuse("attention.causal", "so it is no decoder", ErrorCode::Unsupported);
    }
  }

  /// In the older spelling, which every version of transformers and mlx-lm reads.
  void add_rope() {
    const double theta = keys_.number(kTheta).value_or(kUsualTheta);
    json_["rope_theta"] = theta;
    Json scaling = scaling_from_keys();
    if (architecture_.llama_cpp.has_rope_divisors && model_.contains(kDivisorsTensor)) {
      if (!scaling.is_null()) {
        keys_.refuse(kRopeFactor,
                     fmt::format("and no config can scale {} further", kDivisorsTensor),
                     ErrorCode::Unsupported);
      }
      scaling = scaling_from_divisors(theta);
    }
    if (!scaling.is_null()) json_["rope_scaling"] = std::move(scaling);
  }

  Json scaling_from_keys() const {
    const std::string type = keys_.find(kRopeType) ? keys_.find(kRopeType)->text() : "linear";
    const double factor =
        keys_.number(kRopeFactor).value_or(keys_.number("rope.scale_linear").value_or(0));
    const double growth = keys_.number(kRopeGrowth).value_or(1);
    if (type == "yarn" && factor != 0) {
      Json yarn{
          {"rope_type", type},
          {"factor", factor},
          {"original_max_position_embeddings", keys_.size(kRopeContext, keys_.size(kContext))}};
      if (growth != 1) yarn["attention_factor"] = growth * yarn_growth(factor);
      return yarn;
    }
    if (type != "none" && type != "linear" && type != "yarn") {
      keys_.refuse(kRopeType, "not none, linear or yarn", ErrorCode::Unsupported);
    }
    if (growth != 1) keys_.refuse(kRopeGrowth, "which only yarn can say", ErrorCode::Unsupported);
    if (type == "none" || factor == 0 || factor == 1) return nullptr;
    return {{"rope_type", type}, {"factor", factor}};
  }

  Json scaling_from_divisors(double theta) const {
    std::optional<Rope> rope;
    if (head_dim_ >= 2 && model_.info(kDivisorsTensor).shape == Shape{head_dim_ / 2}) {
      const Tensor divisors = model_.load(kDivisorsTensor, {.dtype = DType::F32});
      rope = rope_with_divisors(theta, divisors.span<float>());
    }
    if (!rope) {
      fail(ErrorCode::Unsupported, "{}: tensor {} holds no llama3 rope for heads of {} dimensions",
           model_.name(), in_quotes(kDivisorsTensor), head_dim_);
    }
    if (rope->type == "default") return nullptr;
    return {{"rope_type", rope->type},
            {"factor", rope->factor},
            {"low_freq_factor", rope->low_freq_factor},
            {"high_freq_factor", rope->high_freq_factor},
            {"original_max_position_embeddings", rope->original_max_position_embeddings}};
  }

  void add_windows() {
    json_["rope_local_base_freq"] = keys_.number(kSlidingTheta).value_or(kUsualTheta);
    std::int64_t period = 1;
    if (keys_.number(kWindow).value_or(0) != 0) {
      json_["sliding_window"] = keys_.size(kWindow);
      period = keys_.size(kWindowPeriod, architecture_.llama_cpp.window_period);
    }
    json_["sliding_window_pattern"] = period;
    for (std::int64_t layer = 0; layer < layers_; ++layer) {
      json_["layer_types"].push_back(slides(layer, period) ? "sliding_attention"
                                                           : "full_attention");
    }
  }

  void add_token_ids() {
    const auto id_of = [&](const char* role) -> Json {
      const auto found = model_.metadata().find(fmt::format("tokenizer.ggml.{}_token_id", role));
      if (found == model_.metadata().end()) return nullptr;
      const auto* id = std::get_if<std::uint32_t>(&found->second.value());
      return id != nullptr && *id < json_["vocab_size"] ? Json(*id) : Json();
    };
    json_["bos_token_id"] = id_of("bos");
    json_["eos_token_id"] = id_of("eos");
    json_["pad_token_id"] = id_of("padding");
  }

  const Checkpoint& model_;
  ModelKeys keys_;
  const Architecture& architecture_;
  Json json_;
  std::int64_t layers_ = 0;
  std::int64_t head_dim_ = 0;
};

}  // namespace

std::string config_json(const Checkpoint& model) { return ConfigMaker(model).make(); }

}  // namespace loadstone::models::gguf
