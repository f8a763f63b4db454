#include "formats/pytorch/children.h"

#include <algorithm>
#include <set>

#include "formats/pytorch/keys.h"

namespace loadstone::formats::pytorch {
namespace {

using enum pickle::CallPart;
using pickle::Kind;
using pickle::Value;

bool is_module_table(const Value* key) {
  return key->text == "_parameters" || key->text == "_buffers" || key->text == "_modules";
}

bool wraps_its_first_argument(std::string_view callee) {
  return callee.starts_with("torch._utils._rebuild_parameter") ||
         callee.starts_with("torch._utils._rebuild_device_tensor") ||
         callee.starts_with("torch.jit._pickle.") || callee == "torch.nn.parameter.Parameter" ||
         callee == "collections.deque";
}

/// Before torch 0.4, such an object's state was its data, its gradient and three more.
bool is_old_variable(const Value& object) {
  return (object.callee() == "torch.nn.parameter.Parameter" ||
          object.callee() == "torch.autograd.variable.Variable") &&
         object[kState].kind == Kind::Sequence && object[kState].items.size() == 5;
}

/// Pays for each child as it is added, since any number of them may share one long key.
class Collector {
 public:
  explicit Collector(Budget& budget) : budget_(budget) {}

  std::vector<Child> collect(const Value& value) && {
    const auto is_plain = [](const Value* item) { return item->items.empty(); };
    if (value.kind == Kind::Sequence && !std::ranges::all_of(value.items, is_plain)) {
      add_items(value);
    }
    if (value.kind == Kind::Dict) add_entries(value);
    if (value.kind == Kind::Call) add_parts(value);
    return std::move(children_);
  }

 private:
  void add(std::string key, const Value& value) {
    budget_.spend(sizeof(Child) + key.size());
    children_.push_back({std::move(key), &value, is_bookkeeping_});
  }

  void add_items(const Value& sequence) {
    budget_.require(sequence.items.size(), sizeof(Child));
    for (std::size_t i = 0; i < sequence.items.size(); ++i) add(std::to_string(i), sequence[i]);
  }

  void add_entry(const Value& key, const Value& value, std::size_t position) {
    if (std::optional<std::string> text = key_text(key)) return add(std::move(*text), value);
    const std::string name = '#' + std::to_string(position);
    // An optimizer keeps its state by parameter.
    if (key.callee().starts_with("torch._")) add(name + ".key", key);
    add(name, value);
  }

  /// Of a dict, or of an object that acts as one.
  void add_entries(const Value& mapping) {
    if (mapping.callee() == "collections.OrderedDict") {
      const Value& pairs = mapping[kArguments][0];  // From Python 2.
      for (std::size_t i = 0; i < pairs.items.size(); ++i) add_entry(pairs[i][0], pairs[i][1], i);
    }
    const Value& dict = mapping.kind == Kind::Call ? mapping[kDictItems] : mapping;
    budget_.require(dict.items.size() / 2, sizeof(Child));
    for (std::size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      add_entry(dict[i], dict[i + 1], i / 2);
    }
  }

  void add_attributes(const Value& dict) {
    const bool is_module = std::ranges::count_if(dict.items, is_module_table) >= 3;
    for (std::size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      if (is_module && is_module_table(&dict[i])) {
        budget_.spend(sizeof(Child));
        add_entries(dict[i + 1]);
      } else {
        add_entry(dict[i], dict[i + 1], i / 2);
      }
    }
  }

  void add_state(const Value& state) {
    const bool has_slots = state.kind == Kind::Sequence && state.items.size() == 2 &&
                           state[1].kind == Kind::Dict &&
                           (state[0].kind == Kind::Dict || state[0].kind == Kind::None);
    if (has_slots) {
      add_attributes(state[0]);
      add_attributes(state[1]);
    } else if (state.kind == Kind::Dict) {
      add_attributes(state);
    } else if (state.kind != Kind::None) {
      add("", state);
    }
  }

  void add_arguments(std::string_view callee, const Value& arguments) {
    if (rebuilds_subclass(callee)) {
      if (wraps_its_first_argument(arguments[0].global())) add("", arguments[2][0]);
      add_state(arguments[3]);
    } else if (wraps_its_first_argument(callee)) {
      add("", arguments[0]);
      if (callee.ends_with("_with_state")) add_state(arguments[3]);
    } else if (reconstructs_object(callee)) {
      add_state(arguments[2]);
    } else if (callee != "collections.OrderedDict") {
      add_items(arguments);
    }
  }

  void add_parts(const Value& object) {
    add_items(object[kListItems]);
    add_entries(object);
    const std::size_t entries = children_.size();
    is_bookkeeping_ = true;
    add_arguments(object.callee(), object[kArguments]);
    if (is_old_variable(object)) {
      add("", object[kState][0]);
      add("grad", object[kState][1]);
    } else {
      add_state(object[kState]);
    }
    const bool has_entries = entries != 0 || reconstructs_object(object.callee());
    if (has_entries && children_.size() > entries) drop_repeats();
  }

  /// Many a dict's subclass keeps each entry as an attribute too.
  void drop_repeats() {
    std::set<std::pair<const Value*, std::string>> seen;
    std::erase_if(children_,
                  [&](const Child& child) { return !seen.emplace(child.value, child.key).second; });
  }

  Budget& budget_;
  std::vector<Child> children_;
  bool is_bookkeeping_ = false;
};

}  // namespace

std::vector<Child> children_of(const Value& value, Budget& budget) {
  return Collector(budget).collect(value);
}

}  // namespace loadstone::formats::pytorch
