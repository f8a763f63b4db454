// Quantises a whole model: the model says what each tensor is, and the scheme what becomes of it.

#include "ops/quantize.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/components.h"
#include "formats/sets/side_files.h"
#include "models/config_edits.h"
#include "models/model.h"
#include "schemes/config_entries.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace {

using engine::Catalog;

class Quantizer {
 public:
  Quantizer(const models::Model& model, schemes::Encoder& encoder, const Selector& keep,
            ops::TraitsByName traits_of)
      : model_(model),
        traits_of_(std::move(traits_of)),
        stored_(model.catalog()),
        encoder_(encoder),
        keep_(keep),
        decoded_(model.checkpoint().dequantize(
            {.keep = [&](const TensorInfo& info) { return keep(info) || is_encoded(info.name); }})),
        description_(Catalog::of(decoded_).origin().description) {}

  Checkpoint run(std::string_view type) && {
    const Catalog& decoded = Catalog::of(decoded_);
    for (std::size_t i = 0; i < decoded.size(); ++i) {
      if (!encode(decoded.info(i), decoded.step(i))) entries_.add(decoded.info(i), decoded.step(i));
    }
    if (encoded_ == 0) {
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
    return decoded.view(std::move(description_), std::move(entries_));
  }

 private:
  schemes::WeightTraits traits_of(const std::string& name) const {
    return traits_of_ ? traits_of_(name) : model_.traits_of(name);
  }

  bool is_encoded(const std::string& name) const {
    const std::optional<std::size_t> index = stored_.find(name);
    return index && encoder_.is_encoded(stored_, *index, traits_of(name));
  }

  /// False if the tensor is to stay as it is.
  bool encode(const TensorInfo& info, const engine::StepPtr& step) {
    const std::optional<std::size_t> before = stored_.find(info.name);  // Decoding may rename it.
    if (keep_(before ? stored_.info(*before) : info)) return false;
    if (is_encoded(info.name)) {
      ++encoded_;
      return false;
    }
    const schemes::WeightTraits traits = traits_of(info.name);
    if (!info.quantization.empty() || !encoder_.takes(info, traits)) return false;
    if (traits.kind == models::WeightClass::Head && omits_tied_head(info.name)) return true;
    const bool was_decoded = !before || schemes::is_quantized(stored_.info(*before));
    ++encoded_;
    requantized_ += was_decoded ? 1 : 0;
    encoder_.encode(info, step, traits, was_decoded, entries_);
    return true;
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

  void name_the_type() {
    encoder_.describe(description_.metadata);
    if (!description_.gguf_metadata) return;
    const auto kept = std::make_shared<Metadata>(*description_.gguf_metadata);
    encoder_.describe(*kept);
    description_.gguf_metadata = kept;
  }

  void warn(const std::string& text) const {
    stored_.origin().warn({WarningCode::Ignored, fmt::format("{}: {}", stored_.place(), text)});
  }

  const models::Model& model_;
  ops::TraitsByName traits_of_;
  const Catalog& stored_;
  schemes::Encoder& encoder_;
  const Selector& keep_;
  Checkpoint decoded_;
  formats::Description description_;
  engine::Entries entries_;
  std::size_t encoded_ = 0;
  std::size_t requantized_ = 0;
};

}  // namespace

Checkpoint Checkpoint::quantize(std::string_view type, const QuantizeOptions& options) const {
  if (!engine::consists_of_components(*this)) return ops::quantized(*this, type, options, nullptr);
  // A component that is kept whole is passed over, so that it causes no warning. If all are, the
  // type must still be checked.
  const bool keeps_all = std::ranges::all_of(infos(), options.keep);
  return engine::change_components(*this, [&](const auto& view, const auto& component) {
    QuantizeOptions own = options;
    own.keep = engine::under_prefix(component.prefix(), options.keep);
    return !keeps_all && std::ranges::all_of(view.infos(), own.keep) ? view
                                                                     : view.quantize(type, own);
  });
}

Checkpoint ops::quantized(const Checkpoint& checkpoint, std::string_view type,
                          const QuantizeOptions& options, const TraitsByName& traits_of) {
  std::string known;
  for (const schemes::Scheme& scheme : schemes::all_schemes()) {
    for (std::size_t i = 0; i < scheme.types.size(); ++i) {
      known.append(known.empty() ? "" : ", ").append(scheme.types[i]);
      if (to_lower(scheme.types[i]) != to_lower(type)) continue;
      const models::Model model(checkpoint);
      const auto encoder = scheme.make_encoder(i, options, model.traits());
      return Quantizer(model, *encoder, options.keep, traits_of).run(scheme.types[i]);
    }
  }
  fail(ErrorCode::InvalidArgument, "cannot quantise to {}; the types are {}", in_quotes(type),
       known);
}

}  // namespace loadstone
