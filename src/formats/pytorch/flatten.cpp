#include "formats/pytorch/flatten.h"

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"
#include "formats/numpy/numpy.h"
#include "formats/pytorch/arrays.h"
#include "formats/validate.h"

namespace loadstone::formats::pytorch {
namespace {

using enum pickle::CallPart;
using pickle::Kind;
using pickle::Value;

/// A value within another. With no key, it stands in the other's place.
struct Child {
  std::string key;
  const Value* value;
  bool is_bookkeeping = false;  ///< Not worth a warning if it holds no array.
};
using Children = std::vector<Child>;

std::string key_text(const Value& key, bool nested = false) {
  if (key.is_string() || key.kind == Kind::Other || key.kind == Kind::Global) return key.text;
  if (key.kind == Kind::Integer) return std::to_string(key.number);
  if (key.kind == Kind::Bool) return key.number != 0 ? "True" : "False";
  if (key.kind == Kind::None) return "None";
  // A tuple, or an object such as a member of an enum.
  const Value& parts = key.kind == Kind::Call ? key[kArguments] : key;
  if (nested || parts.items.empty() || parts.items.size() > 16) return "<object>";
  std::string text;
  for (const Value* part : parts.items) text += (text.empty() ? "" : ".") + key_text(*part, true);
  return text;
}

bool is_module_table(std::string_view key) {
  return key == "_parameters" || key == "_buffers" || key == "_modules";
}

/// The attributes of a `torch.nn.Module` get the names that its `state_dict` gives them.
void add_entries(const Value& dict, Children& children) {
  const std::size_t first = children.size();
  for (std::size_t i = 0; i + 1 < dict.items.size(); i += 2) {
    children.push_back({key_text(dict[i]), &dict[i + 1]});
  }
  const std::span added = std::span(children).subspan(first);
  if (std::ranges::count_if(added, is_module_table, &Child::key) < 3) return;
  for (Child& child : added) {
    child.is_bookkeeping = true;
    if (is_module_table(child.key)) child.key.clear();
  }
}

void add_items(const Value& sequence, Children& children, bool is_bookkeeping = false) {
  for (std::size_t i = 0; i < sequence.items.size(); ++i) {
    children.push_back({std::to_string(i), &sequence[i], is_bookkeeping});
  }
}

bool wraps_its_first_argument(std::string_view callee) {
  return callee.starts_with("torch._utils._rebuild_parameter") ||
         callee.starts_with("torch._utils._rebuild_device_tensor") ||
         callee.starts_with("torch.jit._pickle.") || callee == "torch.nn.parameter.Parameter" ||
         callee == "collections.deque";
}

void add_parts_of_object(const Value& object, Children& children) {
  const std::string_view callee = object.callee();
  const Value& arguments = object[kArguments];
  if (wraps_its_first_argument(callee)) {
    children.push_back({"", &arguments[0]});
  } else if (callee == "collections.OrderedDict") {
    for (const Value* pair : arguments[0].items) add_entries(*pair, children);  // From Python 2.
  } else if (callee.starts_with("torch._tensor._rebuild_from_type")) {
    children.push_back({"", &arguments[3], true});  // The attributes of a subclass.
  } else {
    add_items(arguments, children, true);
  }
  add_items(object[kListItems], children);
  add_entries(object[kDictItems], children);

  const Value& state = object[kState];
  const bool has_slots = state.items.size() == 2 && state.kind == Kind::Sequence &&
                         state[1].kind == Kind::Dict && state[0].kind != Kind::Call;
  const std::size_t first = children.size();
  if (state.kind == Kind::Dict) {
    add_entries(state, children);
  } else if (has_slots) {
    children.insert(children.end(), {{"", &state[0]}, {"", &state[1]}});
  } else {
    children.push_back({"", &state});
  }
  for (Child& child : std::span(children).subspan(first)) child.is_bookkeeping = true;
}

bool is_known(std::string_view callee) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"torch._", "torch.jit._pickle.", "torch.nn.parameter.", "torch.Size", "torch.device",
       "collections.", "numpy.dtype", "_codecs.encode"});
  constexpr auto kBuiltins = std::to_array<std::string_view>(
      {"set", "frozenset", "bytes", "bytearray", "complex", "slice", "range", "xrange"});
  const bool is_builtin = callee.starts_with("builtins.") || callee.starts_with("__builtin__.");
  return (is_builtin && std::ranges::count(kBuiltins, callee.substr(callee.find('.') + 1)) != 0) ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return callee.starts_with(prefix); });
}

/// First makes a graph without cycles, with each value in it once, and counts its paths. So a
/// structure that is shared beyond reason is refused before any name is made.
class Flattener {
 public:
  Flattener(const Document& document, const ParseInput& input, Budget& budget, Header& header)
      : source_(*input.source),
        file_(source_.name()),
        limits_(input.options.limits),
        finder_(document, file_, budget),
        budget_(budget),
        header_(header) {}

  void run(const Value& root, std::string prefix) {
    const Node& node = *visit(root, 0);
    check_limit(file_, "the number of tensors", node.arrays, limits_.tensors, "tensors");
    if (node.arrays == 0 && prefix.empty() && !is_empty(root)) {
      header_.skipped.push_back("a pickle of " + kind_of(root));
    }
    emit(node, prefix);
  }

 private:
  struct Node {
    std::unique_ptr<Array> array;
    std::vector<std::pair<std::string, const Node*>> branches;  ///< Those that lead to arrays.
    std::vector<std::string> other_keys;
    std::uint64_t arrays = 0;  ///< The paths to them.
    std::uint64_t height = 0;
    bool is_open = true;
  };

  static bool is_empty(const Value& value) {
    if (value.callee() == "collections.OrderedDict") {
      return value[kDictItems].items.empty() && value[kArguments][0].items.empty();
    }
    return (value.kind == Kind::Dict || value.kind == Kind::Sequence) && value.items.empty();
  }

  static std::string kind_of(const Value& value) {
    if (value.kind == Kind::Call) return "an object of " + in_quotes(class_of(value));
    if (value.kind == Kind::Sequence) return "a list";
    if (value.kind != Kind::Dict) return "a plain value";
    std::vector<std::string> keys;
    for (std::size_t i = 0; i < value.items.size(); i += 2) keys.push_back(key_text(value[i]));
    return "a dict with the keys " + listed(keys);
  }

  static std::string_view class_of(const Value& object) {
    // Older protocols name the class in an argument.
    if (object.callee().ends_with("reg._reconstructor")) return object[kArguments][0].text;
    const Value& callee = object[kCallee];
    return callee.kind == Kind::Persistent ? callee[0][1].text : callee.text;
  }

  /// Null for what can hold no array, and for a way back.
  const Node* visit(const Value& value, std::uint64_t depth) {
    if (value.items.empty() && depth != 0) return nullptr;
    const auto [entry, is_new] = nodes_.try_emplace(&value);
    Node& node = entry->second;
    if (!is_new && node.is_open) return nullptr;
    check_nesting(source_, "the pickle", depth + node.height, limits_);
    if (!is_new) return &node;

    budget_.spend(sizeof(Node));
    find_array(value, node);
    for (Child& child : node.array ? Children() : children_of(value)) {
      budget_.spend(sizeof(Child) + child.key.size());
      const Node* below = visit(*child.value, depth + 1);
      if (below != nullptr && below->arrays != 0) {
        node.arrays = std::min(node.arrays + below->arrays, std::uint64_t{1} << 62U);
        node.height = std::max(node.height, below->height + 1);
        node.branches.emplace_back(std::move(child.key), below);
      } else if (!child.is_bookkeeping && child.value->kind != Kind::None &&
                 !is_empty(*child.value)) {
        node.other_keys.push_back(std::move(child.key));
      }
    }
    node.is_open = false;
    return &node;
  }

  void find_array(const Value& value, Node& node) const {
    // A subclass of Tensor holds the function and the arguments that rebuild the plain one.
    Value plain;
    if (value.callee().starts_with("torch._tensor._rebuild_from_type") &&
        value[kArguments].items.size() > 2) {
      plain = {.kind = Kind::Call,
               .items = {value[kArguments].items[0], value[kArguments].items[2]}};
    }
    if (std::optional<Array> array = finder_.find(plain.items.empty() ? value : plain)) {
      node.array = std::make_unique<Array>(std::move(*array));
      node.arrays = 1;
    }
  }

  Children children_of(const Value& value) {
    Children children;
    if (value.kind == Kind::Sequence) add_items(value, children);
    if (value.kind == Kind::Dict) add_entries(value, children);
    if (value.kind != Kind::Call) return children;
    if (const std::string_view name = class_of(value); !is_known(name))
      header_.unknown_classes.emplace(name);
    add_parts_of_object(value, children);
    return children;
  }

  void emit(const Node& node, std::string& name) {
    const std::size_t length = name.size();
    const auto descend = [&](const std::string& key) {
      name.resize(length);
      name.append(length == 0 || key.empty() ? "" : ".").append(key);
      budget_.spend(name.size() + sizeof(std::string));
    };
    if (node.array) return add(*node.array, name.empty() ? kUnnamedArray : name);
    for (const auto& [key, branch] : node.branches) {
      descend(key);
      emit(*branch, name);
    }
    for (const std::string& key :
         node.arrays == 0 ? std::span<const std::string>() : node.other_keys) {
      descend(key);
      header_.skipped.push_back(in_quotes(name));
    }
  }

  void add(const Array& array, const std::string& name) {
    if (!array.other.empty()) {
      // First, since a message lists only so many.
      header_.skipped.push_front(fmt::format("{}, {}", in_quotes(name), array.other));
      return;
    }
    budget_.spend(sizeof(Array) + 2 * array.info.shape.size() * sizeof(std::int64_t));
    header_.add(array.info, array.layout);
    header_.tensors.back().name = name;
  }

  const Source& source_;
  const std::string file_;
  const Limits& limits_;
  const ArrayFinder finder_;
  Budget& budget_;
  Header& header_;
  std::unordered_map<const Value*, Node> nodes_;
};

}  // namespace

void flatten(const Document& document, const std::string& prefix, const ParseInput& input,
             Budget& budget, Header& header) {
  try {
    Flattener(document, input, budget, header).run(*document.root, prefix);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    fail(ErrorCode::Malformed, "{}: {}", input.source->name(), error.what());  // A size overflows.
  }
}

}  // namespace loadstone::formats::pytorch
