#pragma once

// What the stand-in driver's functions share. One lock guards all of it.

#pragma GCC visibility push(default)
#include <cuda.h>

#include "stand_in.h"
#pragma GCC visibility pop

#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

namespace stand_in {

using Clock = std::chrono::steady_clock;

/// A stream's work, which is done only when something waits for it.
struct Queue {
  std::deque<std::function<void()>> work;
  std::uint64_t done = 0;
  Clock::time_point ends_at;  ///< When the link will have carried all of it.

  std::uint64_t end() const { return done + work.size(); }
  void run_to(std::uint64_t position) {
    for (; done < position; ++done) {
      work.front()();
      work.pop_front();
    }
  }
};

/// The end of the work that a queue held at some moment.
struct Mark {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::uint64_t position = queue->end();
  Clock::time_point ends_at = queue->ends_at;

  bool is_reached() const { return queue->done >= position; }
};

}  // namespace stand_in

struct CUstream_st {
  CUcontext context = nullptr;
  std::shared_ptr<stand_in::Queue> queue = std::make_shared<stand_in::Queue>();
};

struct CUctx_st {
  CUstream_st null_stream{this};
  std::size_t used = 0;
  std::uintptr_t resets = 0;
};

struct CUevent_st {
  CUcontext context = nullptr;
  bool blocks = false;
  stand_in::Mark mark{};
};

namespace stand_in {

inline constexpr std::size_t kDeviceBytes = 512 << 20;

struct Block {
  std::size_t size = 0;
  char* bytes = nullptr;
  CUcontext context = nullptr;
  bool is_drivers = false;  ///< For pinned memory: allocated, and not registered.
  int transfers_in_flight = 0;
};
using Blocks = std::map<std::uintptr_t, Block>;

struct State {
  std::mutex mutex;
  StandInMachine machine;
  std::array<CUctx_st, 2> contexts;
  Blocks device;
  Blocks pinned;
  std::set<CUstream> streams;
  std::set<CUevent> events;
  StandInCounts counts{};
  Clock::time_point link_free_at;
  std::int64_t calls_left = -1;
  bool has_failed = false;
  std::uint64_t queries = 0;
};

State& state();
/// The thread's context, or null.
CUcontext current();
CUresult fault(const char* rule);

// Each of these runs the call under the lock.
CUresult locked(const std::function<CUresult()>& call);
/// It needs a context.
CUresult in_context(const std::function<CUresult()>& call);
/// It needs a context, and `stand_in_fail_after` counts it.
CUresult fallible(const std::function<CUresult()>& call);

/// Null if the stream has been destroyed.
CUstream resolved(CUstream stream);
/// Whether the stream belongs to the thread's context.
bool is_current(CUstream stream);
/// Does the work up to the mark. The lock is released while the link carries it.
void reach(const Mark& mark);

/// Bytes within a block, as the host can touch them. Both are null if no block holds them all.
struct Place {
  Block* block = nullptr;
  char* bytes = nullptr;
};
Place find(Blocks& blocks, std::uintptr_t address, std::size_t size);
/// Unpins what the context has pinned.
void drop_pins(CUcontext context);

}  // namespace stand_in
