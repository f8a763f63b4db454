// Quantises a whole model: the model says what each tensor is, and the scheme what becomes of it.

#include "ops/quantize.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/components.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "loadstone/display.h"
#include "models/config_edits.h"
#include "models/model.h"
#include "schemes/config_entries.h"
#include "schemes/ggml/ggml.h"
#include "schemes/repacked.h"
#include "schemes/scaled_weight.h"

namespace loadstone {
namespace {

using engine::Catalog;

void warn_about(const Catalog& catalog, const std::string& text) {
  catalog.origin().warn({WarningCode::Ignored, fmt::format("{}: {}", catalog.place(), text)});
}

void warn_of_unmatched_rules(const Checkpoint& checkpoint, const QuantizeOptions& options) {
  for (const TensorTypeRule& rule : options.tensor_type) {
    if (std::ranges::any_of(checkpoint.infos(), Selector(rule.glob))) continue;
    // llama-quantize's flag of this name takes any part of a name.
    const std::string anywhere = "*" + rule.glob + "*";
    const std::string hint =
        std::ranges::any_of(checkpoint.infos(), Selector(anywhere))
            ? "; a glob matches whole names, as " + in_quotes(anywhere) + " does"
            : "";
    warn_about(Catalog::of(checkpoint),
               fmt::format("--tensor-type {} matches no tensor{}", in_quotes(rule.glob), hint));
  }
}

class Quantizer {
 public:
  Quantizer(const models::Model& model, schemes::Encoder& encoder,
            const schemes::EncoderRequest& request)
      : model_(model),
        request_(request),
        stored_(model.catalog()),
        encoder_(encoder),
        options_(request.options),
        decoded_(schemes::decoded_for_encoding(
            model.checkpoint(),
            [&](const TensorInfo& info) { return options_.keep(info) || is_encoded(info.name); })),
        description_(Catalog::of(decoded_).origin().description) {}

  ops::QuantizedView run(std::string_view type) && {
    const Catalog& decoded = Catalog::of(decoded_);
    if (request_.prefix.empty()) warn_of_unmatched_rules(decoded_, options_);
    std::vector<Fate> fates;
    std::uint64_t other_bytes = 0;
    for (std::size_t i = 0; i < decoded.size(); ++i) {
      fates.push_back(decide(decoded.info(i), decoded.step(i)));
      if (fates.back() == Fate::Stays) other_bytes += decoded.info(i).bytes;
    }
    encoder_.prepare(decoded, taken_, other_bytes);
    auto weight = taken_.begin();
    for (std::size_t i = 0; i < decoded.size(); ++i) {
      if (fates[i] == Fate::Stays) leave(decoded.info(i), decoded.step(i));
      if (fates[i] == Fate::Taken) encode(*weight++);
    }
    if (taken_.empty() && !has_encoded_weights_) {
      warn(
          fmt::format("nothing is quantised: {} takes matrices whose names end in \"weight\", "
                      "unless they are kept",
                      type));
    } else {
      name_the_type();
    }
    if (requantized_ != 0) {
      warn(fmt::format("{} of the weights were quantised already, so they lose precision twice",
                       grouped(requantized_)));
    }
    entries_.scales_changed = encoder_.makes_scales();
    description_.file_versions.merge(encoder_.files_read());
    return {decoded.view(std::move(description_), std::move(entries_)), encoder_.plan()};
  }

 private:
  enum class Fate : std::uint8_t { Stays, Taken, LeftOut };

  bool is_encoded(const std::string& name) const {
    const std::optional<std::size_t> index = stored_.find(name);
    return index && encoder_.is_encoded(stored_, *index);
  }

  /// A tensor that is taken is added to `taken_`.
  Fate decide(const TensorInfo& info, const engine::StepPtr& step) {
    const std::optional<std::size_t> before = stored_.find(info.name);  // Decoding may rename it.
    if (options_.keep(before ? stored_.info(*before) : info)) {
      if (schemes::ScaledWeight::of(step) && !is_encoded(info.name)) kept_quantized_ = info.name;
      return Fate::Stays;
    }
    if (is_encoded(info.name)) {
      has_encoded_weights_ = true;
      return Fate::Stays;
    }
    const schemes::WeightTraits traits = request_.traits_of(info.name);
    if (!info.quantization.empty() || !encoder_.takes(info, traits)) return Fate::Stays;
    if (traits.kind == models::WeightClass::Head && omits_tied_head(info.name))
      return Fate::LeftOut;
    const bool was_decoded = !before || schemes::is_quantized(stored_.info(*before));
    taken_.push_back({&info, step, traits, was_decoded});
    if (before && stored_.info(*before).quantization.empty()) {
      taken_.back().stored = &stored_.info(*before);
      taken_.back().stored_step = stored_.step(*before);
    }
    return Fate::Taken;
  }

  /// Adds a tensor that is not encoded. If it was decoded, it gets the encoder's dtype for those.
  void leave(const TensorInfo& info, const engine::StepPtr& step) {
    const std::optional<std::size_t> before = stored_.find(info.name);
    const bool was_decoded =
        !schemes::is_quantized(info) && (!before || schemes::is_quantized(stored_.info(*before)));
    if (!was_decoded || encoder_.dtype_of_rest() == info.dtype) return entries_.add(info, step);
    entries_.add(info.name, engine::cast_step(step, encoder_.dtype_of_rest()));
  }

  void encode(const schemes::TakenWeight& weight) {
    const std::size_t first = entries_.steps.size();
    encoder_.encode(weight, entries_);
    const engine::StepPtr& made = entries_.steps[first];
    const bool keeps_values = made == weight.stored_step || schemes::Repacked::behind(*made);
    if (weight.was_decoded && !keeps_values && schemes::is_quantized(entries_.infos[first])) {
      ++requantized_;
    }
  }

  /// Whether to leave the head out. One that is no true copy stays, and the config is untied.
  bool omits_tied_head(const std::string& name) {
    if (!encoder_.omits_tied_head()) return false;
    const std::optional<models::Ties> ties = model_.ties();
    // A multimodal model's flag is not that of the text model, which is the one that is read.
    if (!ties || ties->head != name || ties->declared != true ||
        (*model_.config())[schemes::kTextConfig].is_set()) {
      return false;
    }
    const models::StoredHead head = compare_stored_head(decoded_, *ties, {});
    if (head == models::StoredHead::Copy) {
      warn(in_quotes(name) + " is left out, since it is a copy of the embedding it is tied to");
    } else if (head == models::StoredHead::Different) {
      warn(fmt::format("the config ties {} to the embedding, but they differ; it is untied",
                       in_quotes(name)));
      description_.made_files[std::string(formats::kConfigFile)] =
          models::config_untied(*decoded_.side_file(formats::kConfigFile));
    }
    return head == models::StoredHead::Copy;
  }

  /// The modules of the matrices that stay, where a runtime may have them under another prefix, as
  /// it has those of a multimodal model. A vision tower is named as a whole.
  std::vector<std::string> plain_modules() const {
    std::set<std::string> in_tower;
    std::set<std::string> others;
    std::set<std::string> modules{"lm_head"};
    for (const TensorInfo& info : entries_.infos) {
      if (info.shape.size() < 2 || !info.quantization.empty()) continue;
      const std::string bare = model_.bare(info.name);
      if (request_.traits_of(info.name).is_tower) {
        in_tower.insert(bare.substr(0, bare.find('.')));
      } else {
        (info.shape.size() == 2 ? others : modules).emplace(schemes::module_of(bare));
      }
    }
    if (!in_tower.empty()) modules.merge(others);
    modules.merge(in_tower);
    // A module with a plain tensor of its own, such as a mask, may have quantised layers in it.
    for (const TensorInfo& info : entries_.infos) {
      if (info.quantization.empty()) continue;
      for (std::string name = model_.bare(info.name); name.find('.') != std::string::npos;) {
        name.resize(name.rfind('.'));
        modules.erase(name);
      }
    }
    return {modules.begin(), modules.end()};
  }

  /// A config describes one way to quantise, so a weight that was kept in another is an error.
  void describe_in_config() {
    const std::optional<SideFile> config = decoded_.side_file(formats::kConfigFile);
    if (!config || !encoder_.makes_scales()) return;
    std::optional<std::string> described = encoder_.described_config(*config, plain_modules());
    if (!described) return;
    if (!kept_quantized_.empty()) {
      fail(ErrorCode::Unsupported,
           "{}: tensor {} is kept, but is quantised in another way, and no config describes both",
           stored_.place(), in_quotes(kept_quantized_));
    }
    description_.made_files[std::string(formats::kConfigFile)] = std::move(*described);
  }

  void name_the_type() {
    describe_in_config();
    encoder_.describe(description_.metadata);
    if (!description_.gguf_metadata) return;
    const auto kept = std::make_shared<Metadata>(*description_.gguf_metadata);
    encoder_.describe(*kept);
    description_.gguf_metadata = kept;
  }

  void warn(const std::string& text) const { warn_about(stored_, text); }

  const models::Model& model_;
  const schemes::EncoderRequest& request_;
  const Catalog& stored_;
  schemes::Encoder& encoder_;
  const QuantizeOptions& options_;
  Checkpoint decoded_;
  formats::Description description_;
  engine::Entries entries_;
  std::vector<schemes::TakenWeight> taken_;
  std::string kept_quantized_;  // One of the weights that are kept with scales of another kind.
  bool has_encoded_weights_ = false;
  std::size_t requantized_ = 0;
};

/// What a type, or a size in its place, stands for.
struct ChosenEncoder {
  std::string name;
  std::function<std::unique_ptr<schemes::Encoder>(const schemes::EncoderRequest&)> make;
};

ChosenEncoder choose_encoder(std::string_view type, const QuantizeOptions& options) {
  if (options.size && !type.empty()) {
    fail(ErrorCode::InvalidArgument, "a size chooses the types, so it excludes the type {}",
         in_quotes(type));
  }
  if (!options.size && type.empty()) {
    fail(ErrorCode::InvalidArgument, "quantising needs a type, such as Q4_K_M, or a size");
  }
  std::vector<std::string_view> known;
  for (const schemes::Scheme& scheme : schemes::all_schemes()) {
    if (options.size && scheme.make_encoder_for_size != nullptr) {
      return {"--size", scheme.make_encoder_for_size};
    }
    for (std::size_t i = 0; i < scheme.types.size(); ++i) {
      known.push_back(scheme.types[i]);
      if (to_lower(scheme.types[i]) != to_lower(type)) continue;
      return {scheme.types[i], std::bind_front(scheme.make_encoder, i)};
    }
  }
  schemes::refuse_if_only_read(type);
  fail(ErrorCode::InvalidArgument, "cannot quantise to {}{}", in_quotes(type),
       detail::among_choices(type, "types", known));
}

}  // namespace

void ops::check_quantization_type(std::string_view type) { choose_encoder(type, {}); }

Checkpoint Checkpoint::quantize(std::string_view type, const QuantizeOptions& options) const {
  if (!engine::consists_of_components(*this)) return ops::quantized(*this, type, options, {}).view;
  ops::check_quantizing_of_components(*this, options);
  // A component that is kept whole is passed over, so that it causes no warning. If all are, the
  // type must still be checked.
  const bool keeps_all = std::ranges::all_of(infos(), options.keep);
  return engine::change_components(*this, [&](const auto& view, const auto& component) {
    QuantizeOptions own = options;
    own.keep = engine::under_prefix(component.prefix(), options.keep);
    if (!keeps_all && std::ranges::all_of(view.infos(), own.keep)) return view;
    return ops::quantized(view, type, own, {.prefix = component.prefix()}).view;
  });
}

ops::QuantizedView ops::quantized(const Checkpoint& checkpoint, std::string_view type,
                                  const QuantizeOptions& options, const QuantizeContext& context) {
  const ChosenEncoder chosen = choose_encoder(type, options);
  if (options.imatrix && options.imatrix->empty()) {
    fail(ErrorCode::InvalidArgument, "--imatrix needs a file");
  }
  const models::Model model(checkpoint);
  const auto traits_of = [&](const std::string& name) {
    return context.traits_of ? context.traits_of(name) : model.traits_of(name);
  };
  const schemes::EncoderRequest request{
      options, model.traits(), context.prefix, context.file_overhead, context.threads, traits_of};
  const std::unique_ptr<schemes::Encoder> encoder = chosen.make(request);
  return Quantizer(model, *encoder, request).run(chosen.name);
}

void ops::check_quantizing_of_components(const Checkpoint& whole, const QuantizeOptions& options) {
  if (options.imatrix || options.size) {
    fail(ErrorCode::InvalidArgument, "{}: {} needs one model; give --root with one of {}",
         whole.name(), options.imatrix ? "--imatrix" : "--size", listed(whole.components()));
  }
  warn_of_unmatched_rules(whole, options);
}

}  // namespace loadstone
