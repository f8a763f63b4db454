#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "remote/http/connection.h"
#include "remote/http/read_ahead.h"
#include "remote/http/throttle.h"
#include "remote/http/trust.h"

namespace loadstone::remote {

/// What all the open URLs of a process share, so that a thousand of them hold no more descriptors
/// and buffers than one. Safe to share between threads, and with a forked child.
class Pool {
 public:
  /// The one pool, which goes with its last holder.
  static std::shared_ptr<Pool> shared();

  Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// `Connection::exchange`, on an idle connection or a new one, once the origin's `Throttle` has
  /// room. Throws `Setback` also for a status that asks for another attempt.
  Response exchange(std::string_view place, const Request& request, const HttpSettings& settings,
                    const Receiver& receiver);
  ReadAhead& read_ahead() noexcept { return read_ahead_; }

 private:
  void leave_parents_connections();
  std::shared_ptr<Throttle> throttle_for(const std::string& origin);
  Response exchange_now(std::string_view place, const Request& request,
                        const HttpSettings& settings, const Receiver& receiver);

  ReadAhead read_ahead_;
  Trust trust_;
  std::mutex mutex_;
  std::list<std::unique_ptr<Connection>> idle_;                 // The latest first.
  std::map<std::string, std::shared_ptr<Throttle>> throttles_;  // By origin.
  std::int64_t process_;
};

}  // namespace loadstone::remote
