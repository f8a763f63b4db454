#pragma once

#include <chrono>
#include <future>
#include <stop_token>
#include <string>

#include "values.h"

namespace loadstone::capi {

/// Gives `opener(path, options)`. A URL is opened on another thread, so that this one can call back
/// while a server stalls.
template <class Opener>
auto open_stoppably(const std::string& path, const loadstone_open_options* given, Opener opener) {
  const loadstone_open_options c = taken(given);
  OpenOptions options = to_options(given);
  if (c.progress == nullptr || path.find("://") == std::string::npos) return opener(path, options);
  std::stop_source stop;
  options.stop = stop.get_token();
  auto opening = std::async(std::launch::async, [&] { return opener(path, options); });
  while (opening.wait_for(std::chrono::milliseconds(25)) != std::future_status::ready) {
    if (!stop.stop_requested() && c.progress(c.user, 0, 0) != 0) stop.request_stop();
  }
  if (stop.stop_requested()) throw Error(ErrorCode::Cancelled, "cancelled");
  return opening.get();
}

}  // namespace loadstone::capi
