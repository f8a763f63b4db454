#include "formats/training/zero_states.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/pytorch/flatten.h"
#include "formats/pytorch/objects.h"
#include "formats/pytorch/pytorch.h"
#include "formats/validate.h"

namespace loadstone::formats::training {
namespace {

using pytorch::entry;
using pytorch::items_of;
using pytorch::keys_and_values;

/// The pickle of one of DeepSpeed's files.
struct ZeroPickle {
  const ParseInput& input;
  const pytorch::Document& document;
  Budget& budget;
  Header& header;  ///< It gets what is skipped.

  const pickle::Value& root() const { return *document.root; }

  [[noreturn]] void refuse(std::string_view key) const {
    fail(ErrorCode::Malformed,
         "{}: damaged, or of an unknown version of DeepSpeed: its {} cannot be read",
         input.source->name(), key);
  }

  std::string text(const pickle::Value& value, std::string_view key) const {
    if (!value.is_string()) refuse(key);
    budget.spend(sizeof(std::string) + value.text.size());
    return std::string(value.text);
  }

  Shape sizes(const pickle::Value& value, std::string_view key) const {
    budget.spend(sizeof(Shape));
    std::optional<Shape> read = pytorch::sizes_in(value, budget);
    if (!read) refuse(key);
    return std::move(*read);
  }

  NamedShapes shapes(const pickle::Value& dict, std::string_view key) const {
    NamedShapes named;
    const auto items = keys_and_values(dict);
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
      named.emplace_back(text(*items[i], key), sizes(*items[i + 1], key));
    }
    return named;
  }

  /// The tensors within a value, under their paths from it.
  std::vector<StoredArray> arrays(const pickle::Value& value) const {
    if (value.items.empty()) return {};
    pytorch::Document part = document;
    part.root = &value;
    Header found;
    pytorch::flatten(part, "", input, budget, found);
    validate({&input.source, 1}, found, input.options.limits);
    std::ranges::move(found.skipped, std::back_inserter(header.skipped));
    std::vector<StoredArray> stored;
    stored.reserve(found.tensors.size());
    for (std::size_t i = 0; i < found.tensors.size(); ++i) {
      stored.push_back({std::move(found.tensors[i]), std::move(found.layouts[i])});
    }
    return stored;
  }

  /// An integer, or the F32 scalar in which torch's optimizers count. Empty for anything else.
  std::string counter(const pickle::Value& value) const {
    if (value.kind == pickle::Kind::Integer) return std::to_string(value.number);
    const std::vector<StoredArray> found = arrays(value);
    if (found.size() != 1 || found[0].info.dtype != DType::F32 || found[0].info.bytes == 0)
      return "";
    const Layout& layout = found[0].layout;
    ByteReader reader(*layout.source, layout.offset, layout.offset + sizeof(float), "the step");
    return fmt::to_string(reader.number<float>());
  }
};

/// Gives what was skipped.
std::deque<std::string> read_zero_pickle(Joiner& joiner, const std::string& name,
                                         const std::function<void(const ZeroPickle&)>& use) {
  const ParseInput input{joiner.open(name), joiner.options()};
  choose_format(*input.source, read_head(*input.source), "");  // It names a git-lfs pointer.
  Header header;
  pytorch::read_documents(
      input, header,
      [&](const pytorch::Document& document, const std::string& prefix, Budget& budget) {
        if (prefix.empty()) use({input, document, budget, header});
      });
  for (Warning& warning : header.warnings) joiner.warn(std::move(warning));
  return std::move(header.skipped);
}

/// torch's optimizers count for each parameter, and DeepSpeed's fused ones for each group.
std::string optimizer_step(const ZeroPickle& file, const pickle::Value& states) {
  for (const char* key : {"base_optimizer_state", "optimizer_state_dict"}) {
    const pickle::Value& optimizer = entry(states, key);
    const auto by_parameter = keys_and_values(entry(optimizer, "state"));
    std::string step = by_parameter.size() < 2 ? "" : file.counter(entry(*by_parameter[1], "step"));
    if (step.empty()) step = file.counter(entry(entry(optimizer, "param_groups")[0], "step"));
    if (!step.empty()) return step;
  }
  return file.counter(entry(states, "base_optimizer_state_step"));
}

}  // namespace

ZeroModelStates read_zero_model_states(Joiner& joiner, const std::string& name) {
  ZeroModelStates states;
  states.skipped = read_zero_pickle(joiner, name, [&](const ZeroPickle& file) {
    const pickle::Value& root = file.root();
    joiner.require_same("global_steps", *file.input.source,
                        file.counter(entry(root, "global_steps")));
    if (entry(root, "mp_world_size").number > 1) {
      fail(ErrorCode::Unsupported,
           "{}: it was saved with model parallelism, whose cuts the files do not record",
           file.input.source->name());
    }
    if (entry(root, "param_shapes").kind != pickle::Kind::Sequence) file.refuse("param_shapes");
    for (const pickle::Value* group : items_of(entry(root, "param_shapes"))) {
      file.budget.spend(sizeof(NamedShapes));
      states.groups.push_back(file.shapes(*group, "param_shapes"));
    }
    states.module = file.arrays(entry(root, "module"));
    for (const pickle::Value* buffer : items_of(entry(root, "buffer_names"))) {
      states.buffers.insert(file.text(*buffer, "buffer_names"));
    }
    states.frozen = file.shapes(entry(root, "frozen_param_shapes"), "frozen_param_shapes");
    for (StoredArray& each : file.arrays(entry(root, "frozen_param_fragments"))) {
      const std::string key = each.info.name;
      states.frozen_fragments.emplace(key, std::move(each));
    }
    const auto share = [&](const pickle::Value& tied, const pickle::Value& stored) {
      states.shared.emplace(file.text(tied, "shared_params"), file.text(stored, "shared_params"));
    };
    const pickle::Value& shared = entry(root, "shared_params");
    const auto pairs = keys_and_values(shared);
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) share(*pairs[i], *pairs[i + 1]);
    for (const pickle::Value* pair : items_of(shared)) share((*pair)[0], (*pair)[1]);  // Older.
  });
  return states;
}

ZeroOptimizerStates read_zero_optimizer_states(Joiner& joiner, const std::string& name) {
  ZeroOptimizerStates read;
  read_zero_pickle(joiner, name, [&](const ZeroPickle& file) {
    const Source& source = *file.input.source;
    const pickle::Value& states = entry(file.root(), "optimizer_state_dict");
    const pickle::Value& count = entry(states, "partition_count");
    const std::optional<std::int64_t> for_all = pytorch::size_in(count);
    const Shape counts = for_all ? Shape{*for_all} : file.sizes(count, "partition_count");
    if (counts.empty() || counts.front() == 0) file.refuse("partition_count");
    if (std::ranges::count(counts, counts.front()) != std::ssize(counts) ||
        entry(states, "ds_zero_partition_groups").kind != pickle::Kind::None) {
      fail(ErrorCode::Unsupported, "{}: it was saved with expert parallelism, which is not read",
           source.name());
    }
    read.ranks = counts.front();
    const pickle::Value& flat_groups = entry(states, "fp32_flat_groups");
    read.cuts_each_parameter = flat_groups.kind != pickle::Kind::None;
    const char* key =
        read.cuts_each_parameter ? "fp32_flat_groups" : "single_partition_of_fp32_groups";
    read.partitions = file.arrays(entry(states, key));
    if (read.partitions.empty() || read.partitions.size() != entry(states, key).items.size()) {
      file.refuse(key);
    }
    for (const pickle::Value* group : items_of(entry(states, "param_alignment_paddings"))) {
      read.paddings.push_back(file.sizes(*group, "param_alignment_paddings"));
    }
    joiner.require_same("the number of ranks", source, std::to_string(read.ranks));
    joiner.require_same("the stage", source, read.cuts_each_parameter ? "3" : "1 or 2");
    joiner.require_same("the number of groups", source, std::to_string(read.partitions.size()));
    if (const std::string step = optimizer_step(file, states); !step.empty()) {
      joiner.require_same("the optimizer's step", source, step);
    }
  });
  return read;
}

}  // namespace loadstone::formats::training
