#include "formats/pytorch/pickle.h"

#include <algorithm>
#include <charconv>
#include <memory>

#include "core/align.h"
#include "core/messages.h"
#include "formats/pytorch/opcodes.h"
#include "formats/pytorch/pickle_text.h"
#include "io/pages.h"

namespace loadstone::formats::pickle {
namespace {

/// The heap, with its large blocks in huge pages.
class HugeBlocks final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    void* block = std::pmr::new_delete_resource()->allocate(size, alignment);
    io::prefer_huge_pages(block, size);
    return block;
  }
  void do_deallocate(void* block, std::size_t size, std::size_t alignment) override {
    std::pmr::new_delete_resource()->deallocate(block, size, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

HugeBlocks* huge_blocks() {
  static HugeBlocks blocks;
  return &blocks;
}

}  // namespace

const Value& Value::operator[](std::size_t index) const {
  static const Value none;
  return index < items.size() ? *items[index] : none;
}

std::string_view Value::global() const noexcept {
  return kind == Kind::Global ? text : std::string_view();
}

std::string_view Value::callee() const {
  return kind == Kind::Call ? items[kCallee]->global() : std::string_view();
}

/// Runs one pickle's opcodes.
class Machine {
 public:
  Machine(Unpickler& owner, ByteReader& reader) : owner_(owner), reader_(reader) {}

  const Value& run() {
    for (Op op = next_op(); op != Op::Stop; op = next_op()) {
      if (!run_constant(op) && !run_string(op) && !run_container(op) && !run_object(op) &&
          !run_housekeeping(op)) {
        refuse(fmt::format("an opcode 0x{:02x} that is unknown or needs outside buffers",
                           static_cast<int>(op)));
      }
    }
    return *pop();
  }

 private:
  /// Those that were popped are valid until the next pop.
  using Items = std::span<Value* const>;

  /// Longer bytes stay in the source, since they may be an array's values.
  static constexpr std::uint64_t kLongestRead = 4 * kKiB;
  static constexpr std::uint64_t kLongestGlobal = kKiB;
  static constexpr std::uint64_t kLargestSize = UINT64_MAX >> 8U;

  // Each opcode adds one pointer at most to the stack, and so to a value.
  Op next_op() {
    owner_.budget_.spend(sizeof(Value*));
    return reader_.number<Op>();
  }

  bool run_constant(Op op) {
    switch (op) {
      case Op::None:
        return push(none_);
      case Op::NewTrue:
        return push(true_);
      case Op::NewFalse:
        return push(false_);
      case Op::BinInt1:
        return push(small_integer(reader_.number<std::uint8_t>()));
      case Op::BinInt2:
        return push(integer(reader_.number<std::uint16_t>()));
      case Op::BinInt:
        return push(integer(reader_.number<std::int32_t>()));
      case Op::Long1:
        return push(binary_integer(reader_.number<std::uint8_t>()));
      case Op::Long4:
        return push(binary_integer(reader_.number<std::uint32_t>()));
      case Op::Int:
      case Op::Long:
        return push(decimal_integer(line()));
      case Op::Float:
        return push(make_text(Kind::Other, line()));
      case Op::BinFloat:
        return push(
            make_text(Kind::Other, fmt::format("{}", reader_.number<double>(std::endian::big))));
      default:
        return false;
    }
  }

  bool run_string(Op op) {
    switch (op) {
      case Op::ShortBinUnicode:
        return push(text(reader_.number<std::uint8_t>()));
      case Op::BinUnicode:
        return push(text(reader_.number<std::uint32_t>()));
      case Op::BinUnicode8:
        return push(text(reader_.number<std::uint64_t>()));
      case Op::Unicode:
        return push(decoded(Kind::Text, from_raw_unicode_escape(line())));
      case Op::String:
        return push(decoded(Kind::Bytes, from_repr(line())));
      case Op::ShortBinString:
      case Op::ShortBinBytes:
        return push(bytes(reader_.number<std::uint8_t>()));
      case Op::BinString:
      case Op::BinBytes:
        return push(bytes(reader_.number<std::uint32_t>()));
      case Op::BinBytes8:
      case Op::ByteArray8:
        return push(bytes(reader_.number<std::uint64_t>()));
      default:
        return false;
    }
  }

  bool run_container(Op op) {
    switch (op) {
      case Op::EmptyTuple:
        return push(empty_tuple_);
      case Op::EmptyList:
      case Op::EmptySet:
        return push(sequence({}));
      case Op::EmptyDict:
        return push(make({Kind::Dict}));
      case Op::Tuple1:
        return push(sequence(pop_last(1)));
      case Op::Tuple2:
        return push(sequence(pop_last(2)));
      case Op::Tuple3:
        return push(sequence(pop_last(3)));
      case Op::Tuple:
      case Op::List:
      case Op::FrozenSet:
        return push(sequence(pop_to_mark()));
      case Op::Dict: {
        const Items items = pop_to_mark();
        return push(make({Kind::Dict})) && extend(Kind::Dict, items);
      }
      case Op::Append:
        return extend(Kind::Sequence, pop_last(1));
      case Op::Appends:
      case Op::AddItems:
        return extend(Kind::Sequence, pop_to_mark());
      case Op::SetItem:
        return extend(Kind::Dict, pop_last(2));
      case Op::SetItems:
        return extend(Kind::Dict, pop_to_mark());
      default:
        return false;
    }
  }

  bool run_object(Op op) {
    switch (op) {
      case Op::Global:
        return push(global_from_lines());
      case Op::StackGlobal: {
        const Items names = pop_last(2);
        return push(global(names[0]->text, names[1]->text));
      }
      case Op::Ext1:
        return push(extension(reader_.number<std::uint8_t>()));
      case Op::Ext2:
        return push(extension(reader_.number<std::uint16_t>()));
      case Op::Ext4:
        return push(extension(reader_.number<std::uint32_t>()));
      case Op::Reduce:
      case Op::NewObj:
        return push(call(pop_last(2)));
      case Op::NewObjEx: {
        const Items parts = pop_last(3);
        Value* object = call(parts.first(2));
        object->items[kDictItems] = parts[2];  // Its keywords.
        return push(object);
      }
      case Op::Inst: {
        Value* type = global_from_lines();
        return push(call(std::array{type, sequence(pop_to_mark())}));
      }
      case Op::Obj: {
        const Items items = pop_to_mark();
        if (items.empty()) refuse("an object with no class");
        return push(call(std::array{items[0], sequence(items.subspan(1))}));
      }
      case Op::Build: {
        Value* state = pop();
        if (top()->kind != Kind::Call) refuse("a state for what is no object");
        top()->items[kState] = state;
        return true;
      }
      case Op::PersId:
        return push(persistent(make_text(Kind::Text, line())));
      case Op::BinPersId:
        return push(persistent(pop()));
      default:
        return false;
    }
  }

  bool run_housekeeping(Op op) {
    switch (op) {
      case Op::Proto:
        reader_.skip(1);
        return true;
      case Op::Frame:
        reader_.skip(8);
        return true;
      case Op::ReadOnlyBuffer:
        return true;
      case Op::Mark:
        make_room(marks_, marks_.size() + 1);
        marks_.push_back(stack_.size());
        return true;
      case Op::PopMark:
        pop_to_mark();
        return true;
      case Op::Pop:
        if (!marks_.empty() && marks_.back() == stack_.size()) return run_housekeeping(Op::PopMark);
        pop();
        return true;
      case Op::Dup:
        return push(top());
      case Op::Memoize:
        return put(memo_.size());
      case Op::Put:
        return put(decimal_integer(line())->number);
      case Op::BinPut:
        return put(reader_.number<std::uint8_t>());
      case Op::LongBinPut:
        return put(reader_.number<std::uint32_t>());
      case Op::Get:
        return get(decimal_integer(line())->number);
      case Op::BinGet:
        return get(reader_.number<std::uint8_t>());
      case Op::LongBinGet:
        return get(reader_.number<std::uint32_t>());
      default:
        return false;
    }
  }

  // The stack and the memo.

  template <class T>
  void make_room(std::vector<T>& list, std::size_t count) {
    if (count <= list.capacity()) return;
    const std::size_t room = std::max(count, 2 * list.capacity());
    owner_.budget_.spend(room - list.capacity(), sizeof(Value*));
    io::reserve_in_huge_pages(list, room);
  }
  bool push(Value* value) {
    make_room(stack_, stack_.size() + 1);
    stack_.push_back(value);
    return true;
  }
  void require_stacked(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) refuse("too few values");
  }
  Value* top() const {
    require_stacked(1);
    return stack_.back();
  }
  Value* pop() {
    Value* value = top();
    stack_.pop_back();
    return value;
  }
  Items pop_last(std::size_t count) {
    require_stacked(count);
    make_room(popped_, count);
    popped_.assign(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped_;
  }
  Items pop_to_mark() {
    if (marks_.empty()) refuse("no mark");
    const Items items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }
  bool put(std::uint64_t index) {
    if (index >= memo_.size()) {
      // Picklers count the values, each of which takes a byte at least.
      if (index > reader_.position() - start_ + UINT8_MAX) refuse("a label that is out of range");
      make_room(memo_, index + 1);
      memo_.resize(index + 1);
    }
    memo_[index] = top();
    return true;
  }
  bool get(std::uint64_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) refuse("a reference to nothing");
    return push(memo_[index]);
  }

  /// Adds to the list or the dict on top of the stack, or to the object that acts as one.
  bool extend(Kind kind, Items items) {
    Value* target = top();
    if (target->kind == Kind::Call) {
      Value*& part = target->items[kind == Kind::Dict ? kDictItems : kListItems];
      if (part == none_) part = make({kind});
      target = part;
    }
    if (target->kind != kind || target == empty_tuple_ ||
        (kind == Kind::Dict && items.size() % 2 != 0)) {
      refuse("items that do not fit their container");
    }
    const std::size_t held = target->items.size();
    const std::size_t count = held + items.size();
    if (count > target->size) {
      owner_.budget_.spend(2 * held, sizeof(Value*));
      target->items = stored(target->items, count + held);
      target->size = (count + held) & kLargestSize;
    }
    target->items = {target->items.data(), count};
    std::ranges::copy(items, target->items.subspan(held).begin());
    return true;
  }

  // Making values.

  template <class T>
  T* allocate(std::size_t count) {
    return count == 0 ? nullptr
                      : std::pmr::polymorphic_allocator<T>(&owner_.arena_).allocate(count);
  }
  /// A copy of `items` that is filled up to `count` with None.
  std::span<Value*> stored(Items items, std::size_t count) {
    const std::span copy(allocate<Value*>(count), count);
    std::fill(std::ranges::copy(items, copy.begin()).out, copy.end(), none_);
    return copy;
  }
  Value* make(const Value& value) {
    owner_.budget_.spend(sizeof(Value));
    return std::construct_at(allocate<Value>(1), value);
  }
  Value* make_text(Kind kind, std::string_view content) {
    char* copy = allocate<char>(content.size());
    std::ranges::copy(content, copy);
    return make({.kind = kind, .text = {copy, content.size()}});
  }
  Value* integer(std::int64_t number) { return make({.kind = Kind::Integer, .number = number}); }
  Value* sequence(Items items) {
    return make({.kind = Kind::Sequence, .items = stored(items, items.size())});
  }
  Value* call(Items parts) {
    // Every tensor or array is made by a call. All that it costs until it has a name is under this.
    constexpr std::uint64_t kBytesPerTensor = 2 * kKiB;
    owner_.budget_.allow_for_tensor(kBytesPerTensor);
    owner_.budget_.spend(kCallParts, sizeof(Value*));
    return make({.kind = Kind::Call, .items = stored(parts, kCallParts)});
  }
  Value* persistent(Value* id) {
    Value* value = make({.kind = Kind::Persistent, .items = stored({&id, 1}, 1)});
    make_room(owner_.persistents_, owner_.persistents_.size() + 1);
    owner_.persistents_.push_back(value);
    return value;
  }
  Value* global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > kLongestGlobal) refuse("a class's name of over 1,024 bytes");
    owner_.budget_.spend(module.size() + name.size());
    return make_text(Kind::Global, std::string(module).append(".").append(name));
  }
  Value* global_from_lines() {
    const std::string module = line();
    return global(module, line());
  }
  Value* extension(std::uint32_t code) {
    return global("copyreg", fmt::format("extension_{}", code));
  }
  Value* small_integer(std::uint8_t number) {
    Value*& shared = small_integers_[number];
    return shared != nullptr ? shared : shared = integer(number);
  }
  Value* binary_integer(std::uint64_t size) {
    if (size > sizeof(std::int64_t)) {
      reader_.skip(size);
      return make({Kind::Other});
    }
    return integer(from_twos_complement(reader_.bytes(size)));
  }
  Value* decimal_integer(const std::string& digits) {
    if (digits == "00" || digits == "01") return digits == "01" ? true_ : false_;
    std::int64_t number = 0;
    const std::errc error =
        std::from_chars(digits.data(), digits.data() + digits.size(), number).ec;
    if (error == std::errc::invalid_argument) refuse("a number that has no digits");
    return error == std::errc() ? integer(number) : make_text(Kind::Other, digits);
  }
  std::string_view take(std::uint64_t size) {
    reader_.require(size);
    owner_.budget_.spend(size);
    return reader_.bytes(size);
  }
  Value* text(std::uint64_t size) { return make_text(Kind::Text, take(size)); }
  Value* bytes(std::uint64_t size) {
    if (size <= kLongestRead) return make_text(Kind::Bytes, take(size));
    const auto offset = static_cast<std::int64_t>(reader_.position());
    reader_.skip(size);
    return make({.kind = Kind::Interval, .size = size & kLargestSize, .number = offset});
  }
  Value* decoded(Kind kind, const std::optional<std::string>& content) {
    if (!content) refuse("a string with a wrong escape");
    return make_text(kind, *content);
  }
  std::string line() {
    constexpr std::uint64_t kCopiesOfLine = 4;  // While it grows, is decoded and is stored.
    std::string content;
    for (char letter = 0; (letter = reader_.number<char>()) != '\n'; content += letter) {
      owner_.budget_.spend(kCopiesOfLine);
    }
    return content;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorCode::Malformed, "{}: damaged: before byte {}, the pickle has {}",
         reader_.source().name(), grouped(reader_.position()), fault);
  }

  Unpickler& owner_;
  ByteReader& reader_;
  const std::uint64_t start_ = reader_.position();
  std::vector<Value*> stack_;
  std::vector<Value*> popped_;
  std::vector<std::size_t> marks_;
  std::vector<Value*> memo_;

  // One of each, since a state dict has several for every tensor.
  Value* none_ = make({});
  Value* false_ = make({.kind = Kind::Bool, .number = 0});
  Value* true_ = make({.kind = Kind::Bool, .number = 1});
  Value* empty_tuple_ = sequence({});
  std::array<Value*, 256> small_integers_{};
};

Unpickler::Unpickler(Budget& budget) : budget_(budget), arena_(huge_blocks()) {}

const Value& Unpickler::read(ByteReader& reader) { return Machine(*this, reader).run(); }

}  // namespace loadstone::formats::pickle
