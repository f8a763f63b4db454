#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/objects.h"
#include "formats/pytorch/pytorch.h"
#include "formats/training/readers.h"
#include "formats/validate.h"

namespace loadstone::formats::training {
namespace {

/// `model_world_size_8_rank_`, 3 and `.pt`.
struct RankFileName {
  std::string before;
  std::string digits;
  std::string after;
};

std::optional<RankFileName> parse_rank_file_name(const std::string& name) {
  static const RE2 pattern(R"(((?:[^.].*)?rank[_-]?)(\d{1,9})(\D.*)?(\.(?:pt|pth|bin)))",
                           RE2::Latin1);
  RankFileName parsed;
  std::string extension;
  if (!RE2::FullMatch(name, pattern, &parsed.before, &parsed.digits, &parsed.after, &extension)) {
    return std::nullopt;
  }
  parsed.after += extension;
  return parsed;
}

/// Files whose names differ only in the rank.
struct RankSeries {
  RankFileName first;
  std::uint64_t ranks = 0;  ///< One more than the highest.

  std::string name_of(std::uint64_t rank) const {
    const std::size_t width = first.digits.starts_with('0') ? first.digits.size() : 1;
    return fmt::format("{}{:0{}}{}", first.before, rank, width, first.after);
  }
  std::string first_name() const { return first.before + first.digits + first.after; }
};

/// Those that may be the model's, and not the optimizer's or the rest of a trainer's state.
std::vector<RankSeries> model_series(std::span<const std::string> files) {
  std::map<std::pair<std::string, std::string>, RankSeries> by_name;
  for (const std::string& file : files) {
    const RankFileName name = parse_rank_file_name(file).value_or(RankFileName{"", "0", ""});
    RankSeries& series = by_name.try_emplace({name.before, name.after}, name).first->second;
    series.ranks = std::max<std::uint64_t>(series.ranks, std::stoull(name.digits) + 1);
  }
  static const RE2 trainer_state("optim|extra|train_state|sched|rng|loader|sampler");
  std::array<std::vector<RankSeries>, 3> likeliest_first;
  for (const auto& [name, series] : by_name) {
    const bool is_state = RE2::PartialMatch(series.first_name(), trainer_state);
    const bool says_model = series.first_name().find("model") != std::string::npos;
    likeliest_first.at(is_state ? 2 : says_model ? 0 : 1).push_back(series);
  }
  return *std::ranges::find_if(likeliest_first, [](const auto& each) { return !each.empty(); });
}

struct RankFile {
  Header header;
  std::map<std::size_t, pytorch::PlaceInWhole> places;  ///< By index in `header.tensors`.
};

RankFile read_rank_file(Joiner& joiner, const std::shared_ptr<const Source>& file) {
  const ParseInput input{file, joiner.options()};
  RankFile read;
  choose_format(*file, read_head(*file), "");  // It names a git-lfs pointer and the like.
  pytorch::read_documents(
      input, read.header,
      [&](const pytorch::Document& document, const std::string& prefix, Budget& budget) {
        pytorch::flatten(document, prefix, input, budget, read.header, &read.places);
        for (const char* counter : {"step", "global_step", "iteration", "epoch"}) {
          if (const auto value =
                  pytorch::size_in(pytorch::entry(*document.root, counter, SIZE_MAX))) {
            joiner.require_same(in_quotes(counter), *file, std::to_string(*value));
          }
        }
      });
  validate({&file, 1}, read.header, input.options.limits);
  return read;
}

/// The layout of a box of a tensor that has this layout.
Layout layout_of_box(Layout layout, const TensorInfo& tensor, const Box& box) {
  if (shape_of(box) == tensor.shape) return layout;
  if (layout.strides.empty()) layout.strides = row_major_strides(tensor.shape);
  layout.offset += bytes_of(dtype_info(tensor.dtype), first_offset(box, layout.strides));
  return layout;
}

void add_rank_file(Joiner& joiner, const std::shared_ptr<const Source>& file,
                   const RankFile& read) {
  for (std::size_t i = 0; i < read.header.tensors.size(); ++i) {
    const TensorInfo& local = read.header.tensors[i];
    const Layout& layout = read.header.layouts[i];
    const auto place = read.places.find(i);
    if (place == read.places.end()) {  // As in torch, a plain tensor is the same on every rank.
      joiner.add(local, {whole(local.shape), layout});
      continue;
    }
    TensorInfo tensor = local;
    tensor.shape = place->second.whole;
    if (local.bytes == 0 || local.dtype == DType::Unknown) {
      joiner.declare(tensor, *file);
      continue;
    }
    for (const auto& box : pytorch::held_boxes(place->second.held, joiner.budget())) {
      joiner.add(tensor, {box.in_whole, layout_of_box(layout, local, box.in_local)});
    }
  }
  for (const Warning& warning : read.header.warnings) joiner.warn(warning);
}

std::vector<std::string> names_of_all_ranks(const Joiner& joiner, const RankSeries& series) {
  static const RE2 world_size(R"(world_size_(\d{1,9}))");
  std::uint64_t declared = 0;
  RE2::PartialMatch(series.first_name(), world_size, &declared);
  const std::uint64_t ranks = std::max(declared, series.ranks);
  check_limit(joiner.place(), "the number of files", ranks, joiner.options().limits.files, "files");
  std::vector<std::string> names;
  names.reserve(ranks);
  for (std::uint64_t rank = 0; rank < ranks; ++rank) names.push_back(series.name_of(rank));
  return names;
}

}  // namespace

bool is_rank_file(const std::string& name) { return parse_rank_file_name(name).has_value(); }

std::optional<Contents> read_rank_files(Joiner joiner, std::span<const std::string> files) {
  const std::vector<RankSeries> series = model_series(files);
  // Many files have a rank in their name, a LoRA's for one. Only their tensors tell.
  const std::shared_ptr<const Source> first_file = joiner.open(series.front().first_name());
  if (!pytorch::recognizes(*first_file, read_head(*first_file))) return std::nullopt;
  const RankFile first = read_rank_file(joiner, first_file);
  if (first.places.empty()) return std::nullopt;
  if (series.size() > 1) {
    std::vector<std::string> choices;
    choices.reserve(series.size());
    for (const RankSeries& each : series) choices.push_back(each.first_name());
    fail(ErrorCode::UnknownFormat,
         "{}: it has the ranks' files of {} saves: {}; give each save a folder of its own",
         joiner.place(), series.size(), listed(choices));
  }
  const std::vector<std::string> names = names_of_all_ranks(joiner, series.front());
  joiner.require_files(names);
  for (const std::string& name : names) {
    const std::shared_ptr<const Source> file = joiner.open(name);
    if (file == first_file) {
      add_rank_file(joiner, file, first);
    } else {
      add_rank_file(joiner, file, read_rank_file(joiner, file));
    }
  }
  for (const std::string& what : first.header.skipped) joiner.skip(what);
  return std::move(joiner).finish("pytorch");
}

}  // namespace loadstone::formats::training
