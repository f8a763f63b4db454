#pragma once

#include <functional>
#include <stop_token>

namespace loadstone::cli {

/// Runs `work` with SIGINT, SIGTERM and SIGHUP turned into a stop request. If one arrives, the
/// process dies by that signal once `work` has cleaned up, so a shell loop around it ends too.
/// Signals that the parent ignores (nohup) stay ignored. No other thread may be running yet.
void run_interruptibly(const std::function<void(std::stop_token)>& work);

}  // namespace loadstone::cli
