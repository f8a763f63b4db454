#include "schemes/ggml/mixes.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/box.h"

namespace loadstone::schemes {
namespace {

constexpr auto kMixes = [] {
  using enum DType;
  using enum Mix::Rules;
  // Where a name has no rules, or has them only with importance, llama-quantize always has them.
  // Those names were released as one dtype for every matrix.
  return std::to_array<Mix>({
      {"Q8_0", Q8_0, 7, Never},
      {"Q6_K", Q6_K, 18, WithImportance},
      {"Q5_K_M", Q5_K, 17},
      {"Q5_K_S", Q5_K, 16},
      {"Q5_K", Q5_K, 16, Never},
      {"Q5_1", Q5_1, 9, WithImportance},
      {"Q5_0", Q5_0, 8, WithImportance},
      {"Q4_K_M", Q4_K, 15},
      {"Q4_K_S", Q4_K, 14},
      {"Q4_K", Q4_K, 14, Never},
      {"Q4_1", Q4_1, 3},
      {"Q4_0", Q4_0, 2, WithImportance},
      {"IQ4_NL", IQ4_NL, 25},
      {"IQ4_XS", IQ4_XS, 30},
      {"MXFP4_MOE", MXFP4, 38},
      {"MXFP4", MXFP4, 38, Never},
      {"Q3_K_M", Q3_K, 12, Always, "Q3_K"},
      {"Q3_K_L", Q3_K, 13},
      {"Q3_K_S", Q3_K, 11},
      {"IQ3_S", IQ3_S, 26},
      {"IQ3_M", IQ3_S, 27},
      {"IQ3_XS", IQ3_S, 22},
      {"IQ3_XXS", IQ3_XXS, 23},
      {"Q2_K", Q2_K, 10},
      {"Q2_K_S", Q2_K, 21},
      {"IQ2_M", IQ2_S, 29},
      {"IQ2_XS", IQ2_XS, 20},
      {"IQ2_S", IQ2_XS, 28},
      {"IQ2_XXS", IQ2_XXS, 19},
      {"F16", F16, 1, Never},
      {"BF16", BF16, 32, Never},
      {"F32", F32, 0, Never},
  });
}();

/// The mixes that are only read, by llama.cpp's numbers.
constexpr auto kOtherFileTypes =
    std::to_array<std::pair<std::uint32_t, std::string_view>>({{24, "IQ1_S"},
                                                               {31, "IQ1_M"},
                                                               {36, "TQ1_0"},
                                                               {37, "TQ2_0"},
                                                               {39, "NVFP4"},
                                                               {40, "Q1_0"},
                                                               {41, "Q2_0"},
                                                               {42, "F8_E4M3"}});

/// What a rule may ask of a matrix and its model, as bits.
enum MixFact : std::uint16_t {
  kGrouped = 1U << 0U,  ///< At least four heads of queries share each head of keys.
  kFourOrMoreExperts = 1U << 1U,
  kEightExperts = 1U << 2U,
  k70B = 1U << 3U,
  kFalcon = 1U << 4U,
  kWithImportance = 1U << 5U,
  kNoImportance = 1U << 6U,
  kStack = 1U << 7U,  ///< It holds several matrices.

  // Where its layer is.

  kFirstTwo = 1U << 8U,
  kFirstFour = 1U << 9U,
  kFirstSixteenth = 1U << 10U,
  kFirstEighth = 1U << 11U,
  kMiddle = 1U << 12U,     ///< In neither the first eighth nor the last.
  kSensitive = 1U << 13U,  ///< In one of those, or every third between them.
  /// As `kFirstEighth`, but a layer with routed and shared experts counts twice.
  kFirstEighthByCount = 1U << 14U,
};

struct MixRule {
  std::optional<WeightClass> kind;
  std::vector<std::string_view> mixes;  ///< If empty, all that have rules.
  DType dtype;
  unsigned when = 0;  ///< Facts that must all hold.
};

constexpr std::nullopt_t kAnyClass = std::nullopt;

/// The first rule that fits a matrix decides. If none does, it gets the mix's main dtype.
std::vector<MixRule> make_mix_rules() {
  using enum DType;
  using enum WeightClass;
  const std::vector<std::string_view> all;
  const std::vector<std::string_view> iq2{"IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ2_M"};
  const std::vector<std::string_view> small_iq2{"IQ2_XXS", "IQ2_XS"};
  const std::vector<std::string_view> large_iq2{"IQ2_S", "IQ2_M"};
  const std::vector<std::string_view> iq4{"IQ4_NL", "IQ4_XS"};
  const std::vector<std::string_view> values_follow_groups{"Q2_K", "Q2_K_S", "IQ3_XXS", "IQ3_XS",
                                                           "IQ3_S"};
  return {
      {kAnyClass, {"MXFP4_MOE"}, MXFP4, kStack},
      {kAnyClass, {"MXFP4_MOE"}, Q8_0},

      {Head, all, Q8_0, kFalcon},
      {Head, iq2, Q5_K},
      {Head, {"IQ3_XXS"}, Q5_K},
      {Head, all, Q6_K},

      {Embedding, small_iq2, Q2_K},
      {Embedding, {"IQ2_S", "IQ2_M", "IQ3_XXS"}, IQ3_S},

      {Values, iq2, Q4_K, kGrouped},
      {Values, iq2, Q4_K, kFourOrMoreExperts},
      {Values, small_iq2, Q2_K},
      {Values, large_iq2, IQ3_S},
      {Values, all, Q8_0, kEightExperts},
      {Values, {"Q4_K_M", "Q5_K_M"}, Q6_K, kSensitive},
      {Values, {"Q2_K", "IQ3_M", "Q3_K_S", "Q3_K_M", "Q4_K_S", "Q4_K_M"}, Q5_K, k70B},
      {Values, values_follow_groups, Q5_K, k70B | kGrouped},
      {Values, values_follow_groups, Q4_K, kGrouped},
      {Values, {"Q2_K"}, Q3_K},
      {Values, {"IQ3_XXS"}, IQ3_S, kNoImportance},
      {Values, {"Q3_K_M"}, Q5_K, kFirstTwo},
      {Values, {"IQ3_M", "Q3_K_M"}, Q4_K},
      {Values, {"Q3_K_L"}, Q5_K},
      {Values, iq4, Q5_K, kGrouped},
      {Values, {"Q4_K_S"}, Q5_K, kFirstFour},

      {Keys, iq2, Q4_K, kEightExperts},
      {Keys, all, Q8_0, kEightExperts},
      {Keys, {"IQ3_XS"}, IQ3_XXS},
      {Keys, {"IQ3_XXS"}, IQ2_S},

      {Queries, {"IQ3_XS"}, IQ3_XXS},
      {Queries, {"IQ3_XXS"}, IQ2_S},

      {AttentionOutput, iq2, Q5_K, kEightExperts},
      {AttentionOutput, large_iq2, IQ3_S},
      {AttentionOutput, {"Q2_K"}, Q2_K, kFalcon},
      {AttentionOutput, {"IQ3_XXS"}, IQ3_XXS, kFalcon},
      {AttentionOutput, {"IQ3_M"}, IQ3_S, kFalcon},
      {AttentionOutput, {"Q3_K_M"}, Q3_K, kFalcon},
      {AttentionOutput, {"Q3_K_L"}, Q4_K, kFalcon},
      {AttentionOutput,
       {"Q2_K", "IQ3_XXS", "IQ3_XS", "IQ3_S", "IQ3_M", "Q3_K_S", "Q3_K_M", "IQ4_NL", "IQ4_XS",
        "Q4_K_S", "Q4_K_M"},
       Q5_K,
       kEightExperts},
      {AttentionOutput, {"Q3_K_L"}, Q3_K, kEightExperts},
      {AttentionOutput, {"Q2_K"}, Q3_K},
      {AttentionOutput, {"IQ3_XXS"}, IQ3_S},
      {AttentionOutput, {"IQ3_M", "Q3_K_M"}, Q4_K},
      {AttentionOutput, {"Q3_K_L"}, Q5_K},

      {Gate, {"IQ3_XS"}, IQ3_XXS, kMiddle},
      {Up, {"IQ3_XS"}, IQ3_XXS, kMiddle},

      {Down, small_iq2, Q2_K, kFirstEighthByCount},
      {Down, large_iq2, IQ3_S, kFirstEighthByCount},
      {Down, {"Q2_K"}, Q3_K},
      {Down, {"Q2_K_S", "IQ3_M"}, Q4_K, kFirstEighth},
      {Down, {"IQ3_M"}, Q4_K, kEightExperts | kSensitive},
      {Down, {"IQ3_XXS"}, Q4_K, kNoImportance | kFirstEighth},
      {Down, {"IQ3_XXS"}, Q3_K, kNoImportance},
      {Down, {"Q3_K_M"}, Q5_K, kFirstSixteenth},
      {Down, {"Q3_K_M"}, Q4_K, kSensitive},
      {Down, {"Q3_K_M"}, Q3_K, kFalcon},
      {Down, {"Q3_K_M"}, Q4_K},
      {Down, {"Q3_K_L", "Q4_K_S"}, Q4_K, kFalcon},
      {Down, {"Q3_K_L"}, Q5_K},
      {Down, iq4, Q5_K, kNoImportance | kFirstEighth},
      {Down, {"Q4_K_S"}, Q5_K, kFirstEighth},
      {Down, {"Q4_K_M"}, Q6_K, kFirstSixteenth},
      {Down, {"Q4_K_M"}, Q5_K, kFalcon | kSensitive},
      {Down, {"Q4_K_M", "Q5_K_M"}, Q6_K, kSensitive},
      {Down, {"Q4_0"}, Q4_1, kWithImportance | kFirstEighth},
      {Down, {"Q5_0"}, Q5_1, kWithImportance | kFirstEighth},
  };
}

unsigned fact_if(bool holds, MixFact fact) { return holds ? static_cast<unsigned>(fact) : 0U; }

unsigned facts_of_layer(const std::string& name, const WeightTraits& traits,
                        const ModelTraits& model) {
  const auto counted = model.places_in_class.find(name);
  const std::int64_t by_count =
      counted == model.places_in_class.end() ? std::max(traits.layer, 0) : counted->second;
  // llama-quantize counts matrices to find their layer, except those of a model with experts.
  std::int64_t layer = model.experts > 1 ? std::max(traits.layer, 0) : by_count;
  std::int64_t layers = model.layers;
  if (traits.kind == WeightClass::Values) {
    const std::vector<int>& with_values = model.layers_with_values;
    layer = std::ranges::lower_bound(with_values, traits.layer) - with_values.begin();
    layers = std::ssize(with_values);
  }
  const std::int64_t eighth = layers / 8;
  const bool is_in_middle = layer >= eighth && layer < 7 * layers / 8;
  return fact_if(layer < 2, kFirstTwo) | fact_if(layer < 4, kFirstFour) |
         fact_if(layer < layers / 16, kFirstSixteenth) | fact_if(layer < eighth, kFirstEighth) |
         fact_if(is_in_middle, kMiddle) |
         fact_if(!is_in_middle || (layer - eighth) % 3 == 2, kSensitive) |
         fact_if(by_count < eighth, kFirstEighthByCount);
}

unsigned facts_of_model(const ModelTraits& model, bool has_importance) {
  return fact_if(model.queries_per_key >= 4, kGrouped) |
         fact_if(model.experts >= 4, kFourOrMoreExperts) |
         fact_if(model.experts == 8, kEightExperts) | fact_if(model.is_70b, k70B) |
         fact_if(model.is_falcon, kFalcon) | (has_importance ? kWithImportance : kNoImportance);
}

}  // namespace

std::span<const Mix> all_mixes() { return kMixes; }

std::optional<std::string_view> name_of_file_type(std::uint32_t file_type) {
  for (const Mix& mix : kMixes) {
    if (mix.file_type == file_type) return mix.name;
  }
  for (const auto& [number, name] : kOtherFileTypes) {
    if (number == file_type) return name;
  }
  return std::nullopt;
}

const Mix* mix_mainly_of(DType dtype) {
  const auto found = std::ranges::find(kMixes, dtype, &Mix::main);
  return found == kMixes.end() ? nullptr : found;
}

DTypeChoice dtype_in_mix(const Mix& mix, const TensorInfo& matrix, const WeightTraits& traits,
                         const ModelTraits& model, bool has_importance) {
  const Shape& shape = matrix.shape;
  if (mix.rules == Mix::Rules::Never ||
      (mix.rules == Mix::Rules::WithImportance && !has_importance)) {
    return {mix.main, dtype_that_fits(mix.main, shape)};
  }
  static const std::vector<MixRule> rules = make_mix_rules();
  const bool is_head = serves_as_head(traits, model);
  const WeightClass kind = is_head ? WeightClass::Head : traits.kind;
  const unsigned facts = facts_of_model(model, has_importance) |
                         facts_of_layer(matrix.name, traits, model) |
                         fact_if(shape.size() > 2 && shape[shape.size() - 3] > 1, kStack);
  const auto rule = std::ranges::find_if(rules, [&](const MixRule& each) {
    return (each.kind == kind || each.kind == kAnyClass) && (each.when & ~facts) == 0 &&
           (each.mixes.empty() || std::ranges::count(each.mixes, mix.name) != 0);
  });
  const DType wanted = rule == rules.end() ? mix.main : rule->dtype;
  const bool head_falls_back = is_head && !has_whole_rows(wanted, shape);
  return {wanted, dtype_that_fits(head_falls_back ? DType::Q8_0 : wanted, shape)};
}

DType dtype_that_fits(DType dtype, const Shape& shape) {
  using enum DType;
  if (has_whole_rows(dtype, shape)) return dtype;
  if (!has_whole_rows(Q8_0, shape)) return F16;
  switch (dtype) {
    case Q6_K:
      return Q8_0;
    case Q5_K:
      return Q5_1;
    case Q4_K:
      return Q5_0;
    case Q3_K:
    case Q2_K:
      return Q4_0;
    default:
      return IQ4_NL;
  }
}

bool serves_as_head(const WeightTraits& traits, const ModelTraits& model) {
  return traits.kind == (model.stores_head ? WeightClass::Head : WeightClass::Embedding);
}

bool needs_importance(DType dtype, WeightClass kind, const Mix* mix) {
  using enum DType;
  if (kind == WeightClass::Embedding || kind == WeightClass::Head) return false;
  if (dtype == Q2_K) return mix != nullptr && mix->name == "Q2_K_S";
  return dtype == IQ2_XXS || dtype == IQ2_XS || dtype == IQ2_S || dtype == IQ3_XXS;
}

}  // namespace loadstone::schemes
