#include "models/gguf/config_json.h"

#include <functional>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/gguf/config_metadata.h"
#include "models/gguf/keys.h"
#include "models/module_names.h"
#include "models/rope.h"
#include "models/tokenizer/tokenizer.h"

namespace loadstone::models::gguf {
namespace {

using Json = nlohmann::json;

constexpr double kUsualTheta = 10'000;

class ConfigMaker {
 public:
  explicit ConfigMaker(const Checkpoint& model)
      : model_(model), keys_(model), family_(keys_.family()) {}

  std::string make() {
    json_["architectures"] = Json::array({family_.usual_class});
    json_["model_type"] = family_.model_types.back();
    const DTypeInfo& type = dtype_info(engine::main_dtype(model_.infos()).value_or(DType::F32));
    json_["dtype"] = type.kind == DTypeKind::Float ? type.long_name : "float32";
    if (!family_.has_experts() && keys_.number(keys::kExperts.gguf).value_or(0) != 0) {
      keys_.refuse(keys::kExperts.gguf, "and a mixture of experts is not read as a model",
                   ErrorCode::Unsupported);
    }
    for (const KeyRow& row : family_.keys) add_row(row);
    layers_ = size_at(keys::kLayers.key);
    if (layers_ > std::ssize(model_.infos())) {
      keys_.refuse(keys::kLayers.gguf, "more than there are tensors");
    }
    add_what_tensors_tell();
    if (family_.is_decoder) {
      add_attention();
      add_rope();
      if (family_.llama_cpp.window_period != 0) add_windows();
    }
    add_token_ids();
    return json_.dump(2) + '\n';
  }

 private:
  std::int64_t size_at(std::string_view key) const { return json_.at(std::string(key)); }

  void add_row(const KeyRow& row) {
    const std::string key(row.key);
    if (!row.in_llama_cpp.empty()) {
      json_[key] = Json::parse(row.in_llama_cpp);
    } else if (!row.gguf_rows_of.empty()) {
      const Shape& shape = model_.info(names_.weight({family_.tensor(row.gguf_rows_of)})).shape;
      json_[key] = shape.empty() ? 1 : shape.front();
    } else if (!row.gguf.empty() && row.type == KeyType::Number) {
      const std::optional<double> number = keys_.number(row.gguf);
      if (!number) keys_.refuse(row.gguf, "and the model needs it");
      json_[key] = *number;
    } else if (!row.gguf.empty()) {
      json_[key] = read_size(row);
    }
  }

  std::int64_t read_size(const KeyRow& row) const {
    std::optional<std::int64_t> otherwise;
    if (!row.formula.empty())
      otherwise = evaluate(row.formula, std::bind_front(&ConfigMaker::size_at, this));
    const std::int64_t size = keys_.size(row.gguf, otherwise);
    for (const std::string_view repeat : row.gguf_repeats) {
      if (repeat.empty() || keys_.size(repeat, size) == size) continue;
      keys_.refuse(repeat, fmt::format("not the {} of {}", size, row.gguf), ErrorCode::Unsupported);
    }
    return size;
  }

  void add_what_tensors_tell() {
    for (const TensorRow& row : family_.tensors) {
      if (row.role == kHeadRole)
        json_[std::string(keys::kTied.key)] = !model_.contains(names_.weight({&row}));
      if (!row.bias.empty() && row.bias != kAlwaysBiased &&
          model_.contains(names_.bias({&row, 0}))) {
        json_[std::string(row.bias)] = true;
      }
    }
  }

  void add_attention() {
    head_dim_ = size_at(keys::kHeadDim.key);
    if (family_.llama_cpp.layers_scaled_by_hidden_size != 0) {
      json_["query_pre_attn_scalar"] = score_scalar(
          family_, layers_, size_at(keys::kHiddenSize.key) / size_at(keys::kHeads.key), head_dim_);
    }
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
    if (family_.llama_cpp.has_rope_divisors && model_.contains(kDivisorsTensor)) {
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
      Json yarn{{"rope_type", type},
                {"factor", factor},
                {"original_max_position_embeddings",
                 keys_.size(kRopeContext, size_at(keys::kPositions.key))}};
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
      period = keys_.size(kWindowPeriod, family_.llama_cpp.window_period);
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
    std::vector<std::int64_t> stops = tokenizer::stop_token_ids(model_.metadata());
    std::erase_if(stops, [&](std::int64_t id) { return id >= json_["vocab_size"]; });
    json_["eos_token_id"] = stops.size() > 1 ? Json(stops)
                            : stops.empty()  ? Json()
                                             : Json(stops[0]);
    json_["pad_token_id"] = id_of("padding");
  }

  const Checkpoint& model_;
  ModelKeys keys_;
  const Family& family_;
  const ModuleNames names_ = ModuleNames::in_gguf();
  Json json_;
  std::int64_t layers_ = 0;
  std::int64_t head_dim_ = 0;
};

}  // namespace

std::string config_json(const Checkpoint& model) { return ConfigMaker(model).make(); }

}  // namespace loadstone::models::gguf
