#include "schemes/scaled_weight.h"

#include <algorithm>

#include "core/messages.h"
#include "loadstone/text.h"
#include "schemes/config_entries.h"

namespace loadstone::schemes {

StepPtr ScaledWeight::part(PartRole role) const {
  const auto found = std::ranges::find(parts_.roles, role);
  return found == parts_.roles.end() ? nullptr : parts_.steps[found - parts_.roles.begin()];
}

Scaling ScaledWeight::layout(std::int64_t group_size) const {
  return parts_.layout ? *parts_.layout : scheme().layout(*this, group_size);
}

std::optional<formats::Settings> ScaledWeight::settings() const {
  const std::optional<formats::Settings> config = parts_.origin->config();
  return config ? quantization_in(*config) : std::nullopt;
}

void ScaledWeight::refuse_part(std::string_view what, const Step& part) const {
  fail(ErrorCode::Malformed, "it is {} {} ({}), which its {} do not fit: {} {}", type().name,
       to_string(shape()), scheme().name, what, part.type().name, to_string(part.shape()));
}

std::string decoded_name(const Scheme& scheme, const std::string& name) {
  for (const Naming& naming : scheme.namings) {
    if (naming.decoded.empty() || !name.ends_with(naming.weight)) continue;
    return name.substr(0, name.size() - naming.weight.size()).append(naming.decoded);
  }
  return name;
}

}  // namespace loadstone::schemes
