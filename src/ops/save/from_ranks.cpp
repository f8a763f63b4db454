// The save takes two rounds. In the first, the ranks say what they hold, and rank 0 makes the files
// in its staging folder and tells each rank where its bytes go. In the second, they write, and rank
// 0 publishes.

#include <algorithm>
#include <map>
#include <tuple>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/delivery/meter.h"
#include "engine/writing/files.h"
#include "io/shared_file.h"
#include "io/wait_notices.h"
#include "loadstone/open.h"
#include "loadstone/save_from_ranks.h"
#include "ops/save/declare.h"
#include "ops/save/held_runs.h"
#include "ops/save/rank_plan.h"
#include "ops/save/rank_rounds.h"

namespace loadstone {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, start, count)

namespace ops {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankClaim, name, dtype, whole, held, is_distributed, tied_to)

namespace {

/// Tells a rank to write its part of one tensor.
struct RankDuty {
  std::string file;
  std::uint64_t offset = 0;  ///< Of the whole tensor.
  std::size_t claim = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankDuty, file, offset, claim)

/// Rank 0's side.
class RankCoordinator {
 public:
  std::vector<RankMessage> make_files(const Path& destination, const Checkpoint& local,
                                      const std::vector<RankMessage>& reports,
                                      const SaveOptions& options) {
    std::vector<std::vector<RankClaim>> claims;
    for (const RankMessage& report : reports) {
      if (const std::string theirs = report.at("destination"); theirs != destination.text()) {
        fail(ErrorCode::InvalidArgument, "{}: rank {} saves to {}, and all must give one path",
             destination.text(), claims.size(), theirs);
      }
      claims.push_back(report.at("claims"));
    }
    RankPlan plan = plan_ranks(claims, destination);
    declaration_ = declare(engine::Catalog::of(local).view(std::move(plan.wholes)), options);
    const auto places = files_.emplace(destination, declaration_, options).reserve(declaration_);
    std::map<std::string_view, const engine::OutputFiles::Reservation*> by_name;
    for (std::size_t i = 0; i < places.size(); ++i)
      by_name[declaration_.tensors[i].name] = &places[i];

    std::vector<RankMessage> answers;
    for (std::size_t rank = 0; rank < claims.size(); ++rank) {
      std::vector<RankDuty> duties;
      for (const std::size_t claim : plan.duties[rank]) {
        const auto place = by_name.find(claims[rank][claim].name);
        if (place == by_name.end()) continue;  // It is tied, and written once.
        duties.push_back({place->second->file, place->second->offset, claim});
      }
      std::ranges::sort(duties, {},
                        [](const auto& each) { return std::tie(each.file, each.offset); });
      answers.emplace_back(duties);
    }
    return answers;
  }

  void publish() {
    check_stop();
    if (files_) files_->commit();
  }

 private:
  engine::Declaration declaration_;
  std::optional<engine::OutputFiles> files_;
};

void write_duties(const Checkpoint& local, const std::vector<RankClaim>& claims,
                  const std::vector<RankDuty>& duties, const SaveOptions& options) {
  std::vector<std::string> names;
  std::uint64_t total = 0;
  for (const RankDuty& duty : duties) {
    names.push_back(claims[duty.claim].name);
    total += local.info(names.back()).bytes;
  }
  engine::Meter meter(options.progress, options.stop, total);
  meter.advance_to(0);
  Stream<Chunk> chunks = local.select(names).chunks({.io = options.io,
                                                     .threads = options.threads,
                                                     .stop = options.stop,
                                                     .on_warning = options.on_warning});
  std::uint64_t done = 0;
  for (auto duty = duties.begin(); duty != duties.end();) {
    const std::string& path = duty->file;
    io::SharedFile file(path);
    for (; duty != duties.end() && duty->file == path; ++duty) {
      const RankClaim& claim = claims[duty->claim];
      HeldRuns runs(dtype_info(claim.dtype), claim.whole, claim.held);
      for (bool is_last = false; !is_last;) {
        const std::optional<Chunk> chunk = chunks.next();
        if (!chunk) fail(ErrorCode::Io, "{}: a tensor ended early", path);
        io::ByteRange run;
        for (std::span rest = chunk->bytes; !rest.empty(); rest = rest.subspan(run.size)) {
          run = runs.next(rest.size());
          file.write(duty->offset + run.offset, rest.first(run.size));
        }
        // The pages of short runs have other ranks' bytes still to come.
        if (options.sync && run.size >= kMiB) file.write_back(duty->offset + run.offset, run.size);
        meter.advance_to(done += chunk->bytes.size());
        is_last = chunk->is_last();
      }
    }
    file.close(options.sync);
  }
}

}  // namespace
}  // namespace ops

void save_from_ranks(const std::filesystem::path& output,
                     const std::function<RankTensors()>& get_tensors, const RankGroup& ranks,
                     const SaveOptions& options) {
  using ops::RankMessage;
  if (ranks.rank < 0 || ranks.rank >= ranks.world_size) {
    fail(ErrorCode::InvalidArgument, "there is no rank {} of {}", ranks.rank, ranks.world_size);
  }
  const Path destination(output);
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  Checkpoint local = open(TensorMap());
  std::vector<ops::RankClaim> claims;
  ops::RankCoordinator coordinator;

  const auto duties = ops::run_round(
      ranks,
      [&] {
        const RankTensors tensors = get_tensors();
        local = tensors.local;
        claims = ops::claims_of(tensors, destination);
        return RankMessage{{"destination", destination.text()}, {"claims", claims}};
      },
      [&](const std::vector<RankMessage>& reports) {
        return coordinator.make_files(destination, local, reports, options);
      });
  ops::run_round(
      ranks,
      [&] {
        ops::write_duties(local, claims, duties.get<std::vector<ops::RankDuty>>(), options);
        return RankMessage();
      },
      [&](std::vector<RankMessage> reports) {
        coordinator.publish();
        return reports;
      });
}

}  // namespace loadstone
