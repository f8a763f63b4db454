#include "formats/sets/trainer_runs.h"

#include <re2/re2.h>

#include <algorithm>
#include <functional>

#include "core/messages.h"
#include "formats/format.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/training/training.h"

namespace loadstone::formats {
namespace {

/// transformers' `Trainer` writes this file last, so a checkpoint that has it is whole.
constexpr const char* kTrainerStateFile = "trainer_state.json";

std::optional<std::uint64_t> step_of_checkpoint(const std::string& name) {
  static const RE2 pattern(R"(checkpoint-(\d+))");
  std::uint64_t step = 0;
  return RE2::FullMatch(name, pattern, &step) ? std::optional(step) : std::nullopt;
}

std::vector<std::string> checkpoints_latest_first(std::vector<std::string> folders) {
  std::erase_if(folders, [](const std::string& name) { return !step_of_checkpoint(name); });
  std::ranges::stable_sort(folders, std::greater(), step_of_checkpoint);
  return folders;
}

}  // namespace

bool is_trainer_state(const std::string& name) {
  // Only with an extension of weights: a model may well need its scaler.json.
  static const RE2 like_weights(
      R"((training_args|(rank\d+-of-\d+-)?optimizer|scheduler|scaler|rng_state)(_\d+)?\.\w+)");
  // Those of accelerate, FSDP, DeepSpeed, torch.distributed.checkpoint and verl.
  static const RE2 others(
      R"(random_states_\d+\.pkl|optimizer_\d+|global_step\d+|latest|zero_to_(fp32|torch)\.py)"
      R"(|pytorch_model_fsdp_\d+|__\d+(_\d+\.distcp|\.metadata)|fsdp_config\.json)");
  return name == kTrainerStateFile || step_of_checkpoint(name) || RE2::FullMatch(name, others) ||
         (RE2::FullMatch(name, like_weights) && has_weights_extension(name));
}

std::optional<io::Place> latest_checkpoint(const io::Place& folder,
                                           const io::FolderListing& listing,
                                           std::vector<Warning>& warnings) {
  const std::vector<std::string> names = checkpoints_latest_first(listing.folders);
  if (names.empty() || !find_sets(listing.files).empty()) return std::nullopt;
  auto latest = std::ranges::find_if(
      names, [&](const std::string& name) { return (folder / name / kTrainerStateFile).exists(); });
  const char* lacking = kTrainerStateFile;
  if (latest == names.end()) {  // Other trainers write no such file.
    lacking = "weights";
    latest = std::ranges::find_if(names, [&](const std::string& name) {
      const io::FolderListing inside = (folder / name).list();
      return !find_sets(inside.files).empty() || training::may_have_ranks(inside);
    });
  }
  if (latest == names.end()) return std::nullopt;
  std::string line = fmt::format("{}: it is a trainer's run, so its latest checkpoint is used: {}",
                                 folder.path.text(), in_quotes(*latest));
  if (latest != names.begin()) {
    line += fmt::format("; unfinished, with no {}: {}", lacking,
                        listed(std::span(names.begin(), latest)));
  }
  warnings.push_back({WarningCode::Ignored, std::move(line)});
  return folder / *latest;
}

io::Place latest_checkpoint_or_itself(const io::Place& place, std::vector<Warning>& warnings) {
  if (!place.is_folder()) return place;
  try {
    return latest_checkpoint(place, place.list(), warnings).value_or(place);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::AccessDenied) throw;
    return place;  // A bucket may serve its files and refuse to list them.
  }
}

std::optional<io::Place> run_of_checkpoint(const io::Place& folder) {
  const io::Place named = folder.path.has_filename() ? folder : folder.parent();
  if (!step_of_checkpoint(named.path.filename()) || !named.parent().is_folder()) {
    return std::nullopt;
  }
  return named.parent();
}

}  // namespace loadstone::formats
