#include "schemes/ggml/head_importance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/steps/steps.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using Channels = std::vector<double>;

double mean_of(const Channels& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Empty unless the step has a float for each channel. It may be null.
Channels read_channels(const StepPtr& step, std::int64_t channels) {
  if (!step || step->type().kind != DTypeKind::Float || element_count(step->shape()) != channels) {
    return {};
  }
  Entries entries;
  entries.add("channels", cast_step(step, DType::F64));
  const Tensor values = Catalog::make(formats::Description(), std::move(entries))
                            .load("channels", {.io = IoMode::Read, .threads = 1});
  const auto* first = reinterpret_cast<const double*>(values.data());
  return {first, first + channels};
}

struct NormWeights {
  Channels gain;  ///< Empty if the model has no such norm.
  Channels bias;
};

NormWeights read_norm(const Catalog& model, const std::string& module, std::int64_t channels) {
  const auto read = [&](const char* part) {
    const std::optional<std::size_t> index = model.find(module + part);
    return read_channels(index ? model.step(*index) : nullptr, channels);
  };
  NormWeights norm{read(".weight"), read(".bias")};
  norm.bias.resize(channels);
  return norm;
}

/// The mean square of each channel of the last layer's normalised state. Their mean is 1.
Channels normalised_state(const Catalog& model, int layer, std::int64_t channels,
                          const ImportanceMatrix* measured) {
  Channels even(channels, 1);
  if (measured == nullptr) return even;
  const std::string block = fmt::format("blk.{}.", layer);
  const NormWeights norm = read_norm(model, block + "ffn_norm", channels);
  Channels state = read_channels(measured->of(block + "ffn_up.weight"), channels);
  if (state.empty()) state = read_channels(measured->of(block + "ffn_gate_inp.weight"), channels);
  if (state.empty() || norm.gain.empty()) return even;
  for (std::int64_t i = 0; i < channels; ++i) {
    const double gain = norm.gain[i] * norm.gain[i] + norm.bias[i] * norm.bias[i];
    state[i] = gain > 0 ? state[i] / gain : 1;
  }
  const double mean = mean_of(state);
  if (!(mean > 0)) return even;
  for (double& each : state) each /= mean;
  return state;
}

}  // namespace

StepPtr estimate_head_importance(const Catalog& model, const ModelTraits& traits,
                                 std::int64_t columns, const ImportanceMatrix* measured) {
  // No column is given up: this is an estimate, and a tied head is also the embedding.
  constexpr double kEvenShare = 0.03;

  const NormWeights norm = read_norm(model, "output_norm", columns);
  if (norm.gain.empty()) return nullptr;
  Channels input = normalised_state(model, traits.layers - 1, columns, measured);
  for (std::int64_t i = 0; i < columns; ++i) {
    input[i] = input[i] * norm.gain[i] * norm.gain[i] + norm.bias[i] * norm.bias[i];
  }
  const double mean = mean_of(input);
  if (!(mean > 0 && mean * static_cast<double>(columns) < FLT_MAX)) return nullptr;
  Tensor importance = Tensor::empty(DType::F32, {1, columns});
  std::ranges::transform(input, reinterpret_cast<float*>(importance.data()), [&](double each) {
    return static_cast<float>(std::lerp(each, mean, kEvenShare));
  });
  return memory_step(importance);
}

}  // namespace loadstone::schemes
