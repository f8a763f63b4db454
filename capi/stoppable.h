#pragma once

#include <string>

#include "loadstone/stop.h"
#include "values.h"

namespace loadstone::capi {

/// Gives `opener(path, options)`. While that takes long, the options' `progress` is asked whether
/// to go on.
template <class Opener>
auto open_stoppably(const std::string& path, const loadstone_open_options* given, Opener opener) {
  const loadstone_open_options c = taken(given);
  const StopCheck check([&] { return c.progress != nullptr && c.progress(c.user, 0, 0) != 0; });
  return opener(path, to_options(given));
}

}  // namespace loadstone::capi
