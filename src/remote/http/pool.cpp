#include "remote/http/pool.h"

#include <tuple>
#include <utility>

#include "core/messages.h"
#include "core/shared_instance.h"
#include "io/system/system.h"
#include "remote/http/headers.h"
#include "remote/http/url.h"

namespace loadstone::remote {
namespace {

bool is_passing(long status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

}  // namespace

std::shared_ptr<Pool> Pool::shared() { return shared_instance<Pool>(); }

Pool::Pool() : process_(io::system::process_id()) {}

Pool::~Pool() { leave_parents_connections(); }

// Using them would mix two processes' bytes, and closing them would end the parent's TLS sessions.
void Pool::leave_parents_connections() {
  if (std::exchange(process_, io::system::process_id()) == io::system::process_id()) return;
  for (std::unique_ptr<Connection>& connection : idle_) std::ignore = connection.release();
  idle_.clear();
  throttles_.clear();  // They count the requests of threads that this process does not have.
}

std::shared_ptr<Throttle> Pool::throttle_for(const std::string& origin) {
  const std::lock_guard lock(mutex_);
  leave_parents_connections();
  std::shared_ptr<Throttle>& throttle = throttles_[origin];
  if (!throttle) throttle = std::make_shared<Throttle>();
  return throttle;
}

Response Pool::exchange(std::string_view place, const Request& request,
                        const HttpSettings& settings, const Receiver& receiver) {
  const std::shared_ptr<Throttle> throttle =
      throttle_for(Url::parse(request.url, "the URL").origin);
  using Outcome = Throttle::Outcome;
  Throttle::Turn turn(*throttle);
  Response response;
  try {
    response = exchange_now(place, request, settings, receiver);
  } catch (Setback& setback) {
    turn.ends_in(setback.is_timeout ? Outcome::Timeout : Outcome::Pushback);
    setback.last_success = throttle->last_success();
    throw;
  }
  if (response.is_success()) turn.ends_in(Outcome::Success);
  if (response.status == 429 || response.status == 503) turn.ends_in(Outcome::Pushback);
  if (!is_passing(response.status)) return response;
  throw Setback{.cause = fmt::format("the server answered {}", response.status),
                .asked_wait = wait_asked_by(response),
                .is_rate_limit = response.status == 429,
                .is_busy = true,
                .last_success = throttle->last_success()};
}

Response Pool::exchange_now(std::string_view place, const Request& request,
                            const HttpSettings& settings, const Receiver& receiver) {
  constexpr std::size_t kMostIdle = 2 * std::size_t{io::kConnections};
  std::list<std::unique_ptr<Connection>> taken;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
  }
  if (taken.empty()) taken.push_back(std::make_unique<Connection>(trust_));
  Response response = taken.front()->exchange(place, request, settings, receiver);
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdle) idle_.splice(idle_.begin(), taken);
  return response;
}

}  // namespace loadstone::remote
