#include "formats/pytorch/flatten.h"

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/numpy/numpy.h"
#include "formats/pytorch/arrays.h"
#include "formats/pytorch/children.h"
#include "formats/validate.h"

namespace loadstone::formats::pytorch {
namespace {

using enum pickle::CallPart;
using pickle::Kind;
using pickle::Value;

bool is_empty(const Value& value) {
  if (value.callee() == "collections.OrderedDict") {
    return value[kDictItems].items.empty() && value[kArguments][0].items.empty();
  }
  return (value.kind == Kind::Dict || value.kind == Kind::Sequence) && value.items.empty();
}

/// Empty if it has no name, as when the object is the result of calling another.
std::string_view class_of(const Value& object) {
  const Value& type = reconstructs_object(object.callee()) ? object[kArguments][0]
                      : rebuilds_subclass(object.callee()) ? object[kArguments][1]
                                                           : object[kCallee];
  // The legacy form keeps a module's class together with its source code.
  return type.kind == Kind::Persistent ? type[0][1].global() : type.global();
}

bool is_known(std::string_view callee) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"torch._", "torch.jit._pickle.", "torch.nn.parameter.", "torch.Size", "torch.device",
       "torch.Tensor", "collections.", "numpy.dtype", "_codecs.encode"});
  constexpr auto kBuiltins = std::to_array<std::string_view>(
      {"set", "frozenset", "bytes", "bytearray", "complex", "slice", "range", "xrange"});
  const bool is_builtin = callee.starts_with("builtins.") || callee.starts_with("__builtin__.");
  return (is_builtin && std::ranges::count(kBuiltins, callee.substr(callee.find('.') + 1)) != 0) ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return callee.starts_with(prefix); });
}

/// First makes a graph with each value in it once, and counts its paths. So a structure that is
/// shared beyond reason is refused before any name is made.
class Flattener {
 public:
  Flattener(const Document& document, const ParseInput& input, Budget& budget, Header& header,
            std::map<std::size_t, PlaceInWhole>* places)
      : source_(*input.source),
        file_(source_.name()),
        limits_(input.options.limits),
        finder_(document, file_, budget),
        budget_(budget),
        header_(header),
        places_(places) {}

  void run(const Value& root, std::string prefix) {
    Node& node = *visit(root, 0);
    check_limit(file_, "the number of tensors", node.arrays, limits_.tensors, "tensors");
    if (node.arrays == 0 && prefix.empty() && !is_empty(root)) {
      header_.skipped.push_back("a pickle of " + kind_of(root));
    }
    // In a dict, an empty name is a key like any other.
    if (root.kind == Kind::Dict || root.callee() == "collections.OrderedDict") unnamed_.clear();
    if (node.arrays != 0) emit(node, prefix, 0);
    if (has_distributed_tensors_ && places_ == nullptr)
      header_.warnings.push_back(one_rank_warning(file_));
  }

 private:
  struct Node {
    std::unique_ptr<Array> array;
    const Value* distributed = nullptr;  ///< Set for a tensor whose shards get places.
    /// Those that may lead to arrays. One that leads back counts for nothing, but is kept: another
    /// path may come here without passing its target.
    std::vector<std::pair<std::string, Node*>> branches;
    std::vector<std::string> other_keys;
    std::uint64_t arrays = 0;  ///< The paths to them.
    std::uint64_t height = 0;
    bool is_open = true;  ///< It is on the path that is being walked.

    /// A web of ways back with no arrays of its own has too many paths to try; a chain has one.
    bool is_worth_walking() const { return arrays != 0 || branches.size() == 1; }
  };

  std::string kind_of(const Value& value) {
    if (value.kind == Kind::Sequence) return "a list";
    if (value.kind != Kind::Dict && value.callee() != "collections.OrderedDict") {
      return value.kind == Kind::Call ? "an object of " + in_quotes(class_of(value))
                                      : "a plain value";
    }
    std::vector<std::string> keys;
    for (Child& child : children_of(value, budget_)) {
      if (!child.is_bookkeeping) keys.push_back(std::move(child.key));
    }
    return "a dict with the keys " + listed(keys);
  }

  /// Null for what can hold no array.
  Node* visit(const Value& value, std::uint64_t depth) {
    if (value.items.empty() && depth != 0) return nullptr;
    const auto [entry, is_new] = nodes_.try_emplace(&value);
    Node& node = entry->second;
    if (!is_new && node.is_open) return &node;
    check_nesting(source_, "the pickle", depth + node.height, limits_);
    if (!is_new) return &node;

    budget_.spend(sizeof(Node));
    const bool is_distributed = is_distributed_tensor(value);
    has_distributed_tensors_ |= is_distributed;
    if (is_distributed && places_ != nullptr) {
      node.distributed = &value;
      node.arrays = 1;
      node.is_open = false;
      return &node;
    }
    if (std::optional<Array> array = finder_.find(value)) {
      check_stop();
      budget_.spend(sizeof(Array));
      node.array = std::make_unique<Array>(std::move(*array));
      node.arrays = 1;
    }
    if (!node.array || rebuilds_subclass(value.callee())) visit_children(value, node, depth);
    node.is_open = false;
    return &node;
  }

  void visit_children(const Value& value, Node& node, std::uint64_t depth) {
    if (value.kind == Kind::Call) {
      const std::string_view name = class_of(value);
      if (!name.empty() && !is_known(name)) header_.unknown_classes.emplace(name);
    }
    for (Child& child : children_of(value, budget_)) {
      Node* below = visit(*child.value, depth + 1);
      if (below != nullptr && (below->is_open || below->is_worth_walking())) {
        node.branches.emplace_back(child.key, below);
        if (below->is_open) continue;
      }
      if (below != nullptr && below->arrays != 0) {
        node.arrays = std::min(node.arrays + below->arrays, std::uint64_t{1} << 62U);
        node.height = std::max(node.height, below->height + 1);
      } else if (!child.is_bookkeeping && child.value->kind != Kind::None &&
                 !is_empty(*child.value)) {
        node.other_keys.push_back(std::move(child.key));
      }
    }
  }

  void emit(Node& node, std::string& name, std::uint64_t depth) {
    check_nesting(source_, "the pickle", depth, limits_);
    const std::size_t length = name.size();
    const auto descend = [&](const std::string& key) {
      name.resize(length);
      name.append(length == 0 || key.empty() ? "" : ".").append(key);
      budget_.spend(name.size() + sizeof(std::string));
    };
    if (node.array) add(*node.array, name.empty() ? unnamed_ : name);
    if (node.distributed != nullptr) add_shards(*node.distributed, name.empty() ? unnamed_ : name);
    node.is_open = true;
    for (const auto& [key, branch] : node.branches) {
      descend(key);
      if (!branch->is_open && branch->is_worth_walking()) emit(*branch, name, depth + 1);
    }
    node.is_open = false;
    if (node.arrays == 0) return;
    for (const std::string& key : node.other_keys) {
      descend(key);
      header_.skipped.push_back(in_quotes(name));
    }
  }

  void add(const Array& array, const std::string& name) {
    if (!array.other.empty()) {
      // First, since a message lists only so many.
      budget_.spend(array.other.size());
      header_.skipped.push_front(fmt::format("{}, {}", in_quotes(name), array.other));
      return;
    }
    budget_.spend(sizeof(Array) + array.info.unknown_dtype.size() +
                  2 * array.info.shape.size() * sizeof(std::int64_t));
    header_.add(array.info, array.layout);
    header_.tensors.back().name = name;
  }

  void add_shards(const Value& tensor, const std::string& name) {
    std::vector<LocalShard> shards;
    try {
      shards = local_shards(tensor, finder_, budget_);
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(file_)) throw;
      fail(error.code() == ErrorCode::InvalidArgument ? ErrorCode::Malformed : error.code(),
           "{}: tensor {}: {}", file_, in_quotes(name), error.what());
    }
    for (LocalShard& shard : shards) {
      budget_.spend(name.size());
      places_->emplace(header_.tensors.size(), std::move(shard.place));
      add(shard.array, name);
    }
  }

  const Source& source_;
  const std::string file_;
  const Limits& limits_;
  const ArrayFinder finder_;
  Budget& budget_;
  Header& header_;
  std::map<std::size_t, PlaceInWhole>* places_;
  bool has_distributed_tensors_ = false;
  std::string unnamed_{kUnnamedArray};
  std::unordered_map<const Value*, Node> nodes_;
};

}  // namespace

void flatten(const Document& document, const std::string& prefix, const ParseInput& input,
             Budget& budget, Header& header, std::map<std::size_t, PlaceInWhole>* places) {
  try {
    Flattener(document, input, budget, header, places).run(*document.root, prefix);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    fail(ErrorCode::Malformed, "{}: {}", input.source->name(), error.what());  // A size overflows.
  }
}

}  // namespace loadstone::formats::pytorch
