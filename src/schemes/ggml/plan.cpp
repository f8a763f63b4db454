#include "schemes/ggml/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/components.h"
#include "engine/steps/steps.h"
#include "loadstone/display.h"
#include "schemes/ggml/fit_to_size.h"
#include "schemes/ggml/ggml.h"
#include "schemes/ggml/head_importance.h"

namespace loadstone::schemes {
namespace {

class DTypePlanner {
 public:
  explicit DTypePlanner(const PlanInputs& inputs) : in_(inputs), request_(inputs.request) {}

  std::vector<PlannedTensor> run() && {
    for (const TakenWeight& weight : in_.weights) plan_.push_back(open_row(weight));
    for (const TensorTypeRule& rule : request_.options.tensor_type) apply(rule);
    if (in_.mix != nullptr) {
      apply(*in_.mix);
    } else {
      apply_size(*request_.options.size);
    }
    check_importance();
    warn_of_unweighted_copies();
    return std::move(plan_);
  }

 private:
  /// A mix with no importance matrix weighs no column, as in llama-quantize.
  engine::StepPtr importance_of(const TakenWeight& weight) const {
    const TensorInfo& info = *weight.info;
    if (in_.importance == nullptr && in_.mix != nullptr) return nullptr;
    engine::StepPtr measured = in_.importance != nullptr ? in_.importance->of(info.name) : nullptr;
    if (measured || !serves_as_head(weight.traits, request_.model)) return measured;
    return estimate_head_importance(in_.model, request_.model, info.shape.back(), in_.importance);
  }

  PlannedTensor open_row(const TakenWeight& weight) const {
    const TensorInfo& info = *weight.info;
    return {
        .name = info.name,
        .values = engine::reshape_step(engine::cast_step(weight.step, DType::F32), info.shape),
        .traits = weight.traits,
        .importance = importance_of(weight),
        .input_means = in_.importance != nullptr ? in_.importance->means_of(info.name) : nullptr,
        .stored = weight.stored_step ? weight.stored->dtype : DType::Unknown};
  }

  /// Fixes the dtype of the rows that the rule picks, unless an earlier rule has.
  void apply(const TensorTypeRule& rule) {
    const DType dtype = dtype_of_rule(rule);
    const Selector picks = engine::under_prefix(request_.prefix, rule.glob);
    bool picks_any = false;
    bool fixes_any = false;
    for (std::size_t i = 0; i < plan_.size(); ++i) {
      if (!picks(*in_.weights[i].info)) continue;
      picks_any = true;
      PlannedTensor& row = plan_[i];
      if (row.is_fixed) continue;
      row.wanted = dtype;
      row.dtype = dtype_that_fits(dtype, row.values->shape());
      row.is_fixed = fixes_any = true;
    }
    if (picks_any && !fixes_any) {
      warn(fmt::format(
          "--tensor-type {} changes nothing, since an earlier one matches all that it does",
          in_quotes(rule.glob)));
    }
    if (picks_any) return;
    std::vector<std::string> unchanged;
    for (const TensorInfo& info : in_.model.entries().infos) {
      if (picks(info) && info.dtype != dtype) unchanged.push_back(info.name);
    }
    if (unchanged.empty()) return;
    warn(
        fmt::format("--tensor-type {} matches only tensors that are kept, or that ggml needs in "
                    "F32: {}",
                    in_quotes(rule.glob), listed(unchanged, 3)));
  }

  void apply(const Mix& mix) {
    std::size_t spared = 0;
    for (std::size_t i = 0; i < plan_.size(); ++i) {
      PlannedTensor& row = plan_[i];
      if (row.is_fixed) continue;
      const DTypeChoice choice = dtype_in_mix(mix, *in_.weights[i].info, row.traits, request_.model,
                                              in_.importance != nullptr);
      row.wanted = choice.wanted;
      row.dtype = choice.fitting;
      if (is_better_as_stored(row)) {
        row.wanted = row.dtype = row.stored;
        ++spared;
      }
    }
    if (spared == 0) return;
    warn(
        fmt::format("{} stacks of experts stay in MXFP4, since {} would only make them larger and "
                    "less exact; --tensor-type changes them",
                    grouped(spared), mix.name));
  }

  void apply_size(std::uint64_t size) {
    constexpr double kRuinousDivergence = 1;
    const SizeBudget budget{in_.model.place(), size, request_.file_overhead + in_.other_bytes};
    if (fit_to_size(plan_, budget, request_.model, request_.threads) < kRuinousDivergence) return;
    warn(fmt::format("at this size it is likely to predict much worse; {} would help",
                     in_.importance != nullptr ? "a larger one" : "a larger one, or --imatrix,"));
  }

  void warn_of_unweighted_copies() const {
    const auto copies = std::ranges::count_if(plan_, [](const PlannedTensor& row) {
      return row.dtype == row.stored && dtype_info(row.dtype).kind == DTypeKind::Quantized;
    });
    if (in_.importance == nullptr || copies == 0) return;
    warn(
        fmt::format("{} of its matrices have their type already and are copied, so --imatrix does "
                    "nothing for them; start from the unquantised model",
                    grouped(copies)));
  }

  /// Experts that come in MXFP4, as gpt-oss's do, were trained in it. Only a smaller size is worth
  /// rounding them again.
  static bool is_better_as_stored(const PlannedTensor& row) {
    const Shape& shape = row.values->shape();
    return row.stored == DType::MXFP4 && shape.size() > 2 && row.dtype != row.stored &&
           dtype_info(row.dtype).kind == DTypeKind::Quantized &&
           byte_count(row.dtype, shape) >= byte_count(row.stored, shape);
  }

  void check_importance() const {
    std::vector<std::string> lacking;
    std::vector<std::string> needing;
    std::set<std::string_view> dtypes;
    for (const PlannedTensor& row : plan_) {
      const WeightClass kind = row.traits.kind;
      if (row.importance || row.dtype == row.stored ||
          dtype_info(row.dtype).kind != DTypeKind::Quantized) {
        continue;
      }
      // No product has the embedding as a factor, and llama-imatrix leaves the head out by default.
      if (kind != WeightClass::Embedding && kind != WeightClass::Head) lacking.push_back(row.name);
      if (!needs_importance(row.dtype, kind, in_.mix)) continue;
      needing.push_back(row.name);
      // The mix is at fault if the dtype alone would do without.
      dtypes.insert(needs_importance(row.dtype, kind, nullptr) ? to_string(row.dtype)
                                                               : in_.mix->name);
    }
    if (!needing.empty()) refuse(needing, fmt::to_string(fmt::join(dtypes, " and ")));
    if (in_.importance == nullptr || lacking.empty()) return;
    warn(
        fmt::format("{} has no importance for {} of the matrices, so all their columns count "
                    "alike: {}",
                    in_.importance->file().place, grouped(lacking.size()), listed(lacking)));
  }

  [[noreturn]] void refuse(std::span<const std::string> needing, const std::string& dtypes) const {
    if (in_.importance != nullptr) {
      fail(ErrorCode::TensorNotFound,
           "{}: it lacks tensors that cannot be in {} without importance: {}; give them another "
           "type with --tensor-type",
           in_.importance->file().place, dtypes, listed(needing));
    }
    const formats::Description& source = in_.model.origin().description;
    const bool is_local_gguf = source.format == "gguf" && Path(source.place).scheme().empty();
    fail(ErrorCode::InvalidArgument,
         "{}: {} of its matrices would be in {}, which is of no use without an importance matrix. "
         "Make one from {}some typical text, and give it as --imatrix:\n"
         "  llama-imatrix -m {} -f calibration.txt -o imatrix.gguf",
         source.place, grouped(needing.size()), dtypes,
         is_local_gguf ? "" : "an unquantised GGUF file of the model and ",
         is_local_gguf ? source.place : "model.gguf");
  }

  void warn(const std::string& text) const {
    in_.model.origin().warn({WarningCode::Ignored, fmt::format("{}: {}", in_.model.place(), text)});
  }

  const PlanInputs& in_;
  const EncoderRequest& request_;
  std::vector<PlannedTensor> plan_;
};

}  // namespace

std::vector<PlannedTensor> plan_dtypes(const PlanInputs& inputs) {
  return DTypePlanner(inputs).run();
}

DType dtype_of_rule(const TensorTypeRule& rule) {
  std::vector<std::string> written;
  for (const DTypeInfo& type : dtypes()) {
    if (mix_mainly_of(type.dtype) == nullptr) continue;
    if (to_lower(type.name) == to_lower(rule.type)) return type.dtype;
    written.emplace_back(type.name);
  }
  refuse_if_only_read(rule.type);
  fail(
      ErrorCode::InvalidArgument, "--tensor-type {}: one tensor's type is {}, not {}{}",
      in_quotes(rule.glob), alternatives(written), in_quotes(rule.type),
      detail::suggestion(rule.type, std::vector<std::string_view>(written.begin(), written.end())));
}

}  // namespace loadstone::schemes
