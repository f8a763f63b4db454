#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "remote/aws/keys.h"

namespace loadstone::remote::aws {

/// Holds a source's keys, and renews them before they expire. Safe to share between threads, and
/// with a forked child.
class KeyCache {
 public:
  /// Errors begin with `place`.
  KeyCache(std::string place, KeySource source)
      : place_(std::move(place)), source_(std::move(source)) {}

  /// Keys to sign with now. One caller at a time renews them. The others go on with the old keys
  /// while those are good, and else wait, as long as their `StopScope` lets them. A renewal that
  /// fails is an error only once the old keys have expired.
  Keys current();

 private:
  /// For the caller who has set `renewing_process_`, which this clears.
  Keys renew();
  void keep(Keys keys);

  const std::string place_;
  const KeySource source_;
  std::mutex mutex_;  // It is never held during a wait.
  Keys keys_;
  Time renew_at_ = Time::min();
  Time good_until_ = Time::min();  // A request that is signed by then arrives before they expire.
  // An id rather than a flag, since a forked child has no thread that would finish the renewal.
  std::int64_t renewing_process_ = 0;
};

}  // namespace loadstone::remote::aws
