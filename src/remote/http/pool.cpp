#include "remote/http/pool.h"

#include <tuple>
#include <utility>

#include "core/shared_instance.h"
#include "io/machine.h"

namespace loadstone::remote {

std::shared_ptr<Pool> Pool::shared() { return shared_instance<Pool>(); }

Pool::Pool() : process_(io::process_id()) {}

Pool::~Pool() { leave_parents_connections(); }

// Using them would mix two processes' bytes, and closing them would end the parent's TLS sessions.
void Pool::leave_parents_connections() {
  if (std::exchange(process_, io::process_id()) == io::process_id()) return;
  for (std::unique_ptr<Connection>& connection : idle_) std::ignore = connection.release();
  idle_.clear();
}

Response Pool::exchange(std::string_view place, const Request& request,
                        const HttpSettings& settings, const Receiver& receiver) {
  constexpr std::size_t kMostIdle = 2 * std::size_t{io::kConnections};
  std::list<std::unique_ptr<Connection>> taken;
  {
    const std::lock_guard lock(mutex_);
    leave_parents_connections();
    if (!idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
  }
  if (taken.empty()) taken.push_back(std::make_unique<Connection>(trust_));
  Response response = taken.front()->exchange(place, request, settings, receiver);
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMostIdle) idle_.splice(idle_.begin(), taken);
  return response;
}

}  // namespace loadstone::remote
