#include "schemes/scaled_weight.h"

#include <algorithm>

#include "core/messages.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {

StepPtr ScaledWeight::part(PartRole role) const {
  const auto found = std::ranges::find(parts_.roles, role);
  return found == parts_.roles.end() ? nullptr : parts_.steps[found - parts_.roles.begin()];
}

Scaling ScaledWeight::layout(std::int64_t group_size) const {
  return parts_.layout ? *parts_.layout : scheme().layout(*this, group_size);
}

std::string ScaledWeight::descriptor() const {
  const StepPtr bytes = part(PartRole::Descriptor);
  if (byte_count(bytes->dtype(), bytes->shape()) > kMostDescriptorBytes)
    refuse_part("settings", *bytes);
  if (parts_.declarations) return parts_.declarations->descriptor(*bytes);
  Declarations alone(std::make_shared<engine::Origin>(formats::Description()));
  alone.add_descriptor(parts_.name, bytes);
  return alone.descriptor(*bytes);
}

void ScaledWeight::require_only(std::initializer_list<PartRole> roles) const {
  for (const PartRole role : parts_.roles) {
    if (role == PartRole::Activations || role == PartRole::InputFactors) continue;
    if (std::ranges::count(roles, role) != 0 && std::ranges::count(parts_.roles, role) == 1)
      continue;
    fail(ErrorCode::Unsupported,
         "it is {} with a further part, such as a second scale or a codebook, which this version "
         "does not decode; leave it in its stored dtype",
         scheme().name);
  }
}

void ScaledWeight::refuse_part(std::string_view what, const Step& part) const {
  fail(ErrorCode::Malformed, "it is {} {} ({}), which its {} do not fit: {} {}", type().name,
       to_string(shape()), scheme().name, what, part.type().name, to_string(part.shape()));
}

void add_with_parts(engine::Entries& entries, const std::string& name, const StepPtr& weight,
                    const Naming& naming) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const std::string stem =
      name.substr(0, name.size() - naming.decoded.value_or(naming.weight).size());
  entries.add(stem + std::string(naming.weight), weight, parts.scheme().name);
  for (const auto* suffixes : {&naming.telltales, &naming.others}) {
    for (const auto& [suffix, role] : *suffixes) {
      if (const StepPtr part = parts.part(role))
        entries.add(stem + std::string(suffix), part, parts.scheme().name);
    }
  }
}

StepPtr decoded_values(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  StepPtr values = parts.scheme().decode(weight, layout);
  for (const auto& [role, how] : {std::pair(PartRole::InputFactors, Scale::Multiplies),
                                  std::pair(PartRole::InputDivisors, Scale::Divides)}) {
    const StepPtr factors = parts.part(role);
    if (!factors) continue;
    if (layout.shape.size() != 2 || factors->type().kind != DTypeKind::Float ||
        factors->shape() != Shape{layout.shape.back()}) {
      parts.refuse_part("input factors", *factors);
    }
    const Shape column{std::max<std::int64_t>(layout.shape.front(), 1), 1};
    values = scaled_step(values, {.scales = factors, .block = column, .how = how});
  }
  return values;
}

}  // namespace loadstone::schemes
