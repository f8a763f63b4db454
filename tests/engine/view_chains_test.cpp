// Random chains of views, from every kind of source to every kind of delivery, against a model that
// moves one value at a time. Each `--gtest_repeat` goes on with new seeds.

#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <sstream>

#include "loadstone/loadstone.h"
#include "support/dtypes.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace view_chains_test {

using enum DType;
using Offsets = std::vector<std::int64_t>;

/// Every dtype that the chains cast holds these exactly, so the model needs no rounding.
constexpr std::array kNumbers{0, 1, 2, 3, 4, 6};

struct FloatLayout {
  DType dtype;
  int mantissa_bits;
  int bias;
};
constexpr auto kFloats = std::to_array<FloatLayout>({{F64, 52, 1023},
                                                     {F32, 23, 127},
                                                     {C64, 23, 127},
                                                     {F16, 10, 15},
                                                     {BF16, 7, 127},
                                                     {F8_E4M3, 3, 7},
                                                     {F8_E5M2, 2, 15},
                                                     {F8_E4M3FNUZ, 3, 8},
                                                     {F8_E5M2FNUZ, 2, 16},
                                                     {F6_E2M3, 3, 1},
                                                     {F6_E3M2, 2, 3},
                                                     {F4, 1, 1}});

std::vector<std::uint64_t> codes_of_numbers(DType dtype) {
  const auto* layout = std::ranges::find(kFloats, dtype, &FloatLayout::dtype);
  std::vector<std::uint64_t> codes(kNumbers.begin(), kNumbers.end());
  for (std::uint64_t& code : codes) {
    if (layout == kFloats.end() || code == 0) continue;
    const int exponent = std::ilogb(code);
    const std::uint64_t fraction = code - (1U << exponent);
    code = static_cast<std::uint64_t>(exponent + layout->bias) << layout->mantissa_bits |
           fraction << layout->mantissa_bits >> exponent;
  }
  return codes;
}

/// Nothing unless the model holds only `kNumbers`, and the cast exists.
std::optional<Model> cast(Model model, DType dtype) {
  if (model.dtype == Bool || model.dtype == F8_E8M0 || model.dtype == C64) return std::nullopt;
  const std::vector<std::uint64_t> from = codes_of_numbers(model.dtype);
  const std::vector<std::uint64_t> to = codes_of_numbers(dtype);
  for (std::uint64_t& code : model.codes) {
    const auto found = std::ranges::find(from, code);
    if (found == from.end()) return std::nullopt;
    code = to[found - from.begin()];
  }
  model.dtype = dtype;
  return model;
}

Model byteswap(Model model) {
  const std::size_t bits = bits_of(model.dtype);
  if (bits <= 8) return model;
  for (std::uint64_t& code : model.codes) {
    code = __builtin_bswap64(code) >> (64 - bits);
    if (model.dtype == C64) code = std::rotl(code, 32);  // Its two parts keep their places.
  }
  return model;
}

/// Every sum of one offset from each axis, in row-major order.
Offsets sums(const std::vector<Offsets>& axes) {
  Offsets all{0};
  for (const Offsets& axis : axes) {
    Offsets longer;
    longer.reserve(all.size() * axis.size());
    for (const std::int64_t outer : all) {
      for (const std::int64_t inner : axis) longer.push_back(outer + inner);
    }
    all = std::move(longer);
  }
  return all;
}

Offsets multiples(std::int64_t count, std::int64_t stride) {
  Offsets offsets(count);
  for (std::int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

/// For each axis, where its positions lie in the row-major values.
std::vector<Offsets> axes_of(const Shape& shape) {
  std::vector<Offsets> axes;
  for (auto axis = shape.begin(); axis != shape.end(); ++axis) {
    axes.push_back(multiples(*axis, product({axis + 1, shape.end()})));
  }
  return axes;
}

Model gather(const Model& model, const std::vector<Offsets>& axes, Shape shape) {
  Model result{model.name, model.dtype, std::move(shape)};
  for (const std::int64_t offset : sums(axes)) result.codes.push_back(model.codes[offset]);
  return result;
}

Model transpose(const Model& model, std::size_t a, std::size_t b) {
  std::vector<Offsets> axes = axes_of(model.shape);
  Shape shape = model.shape;
  std::swap(axes[a], axes[b]);
  std::swap(shape[a], shape[b]);
  return gather(model, axes, shape);
}

Model slice(const Model& model, Slices slices) {
  std::vector<Offsets> axes = axes_of(model.shape);
  slices.resize(axes.size());
  Shape shape;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const Slice& part = slices[axis];
    const std::int64_t length = model.shape[axis];
    const auto place = [&](std::int64_t at) {
      return at < 0 ? std::max(at + length, std::int64_t{0}) : at;
    };
    const std::int64_t start = place(part.start);
    const std::int64_t stop = part.drop_axis ? start + 1 : place(part.stop.value_or(length));
    Offsets kept;
    for (std::int64_t i = start; i < stop && i < length; i += part.step) {
      kept.push_back(axes[axis][i]);
    }
    if (!part.drop_axis) shape.push_back(std::ssize(kept));
    axes[axis] = std::move(kept);
  }
  return gather(model, axes, shape);
}

Model concat(const std::vector<Model>& parts, std::ptrdiff_t axis, bool stack) {
  Model result{"", parts[0].dtype, parts[0].shape};
  const std::int64_t outer = product({result.shape.begin(), result.shape.begin() + axis});
  if (stack) result.shape.insert(result.shape.begin() + axis, 0);
  result.shape[axis] = 0;
  for (const Model& part : parts) result.shape[axis] += stack ? 1 : part.shape[axis];
  for (std::int64_t i = 0; i < outer; ++i) {
    for (const Model& part : parts) {
      const std::int64_t run = std::ssize(part.codes) / outer;
      result.codes.insert(result.codes.end(), part.codes.begin() + i * run,
                          part.codes.begin() + (i + 1) * run);
    }
  }
  return result;
}

std::int64_t block_of(const Model& model) { return dtype_info(model.dtype).block_elements; }

bool has_whole_rows(const Model& model) {
  return model.shape.empty() || model.shape.back() % block_of(model) == 0;
}

/// One random checkpoint, with the model of what each view makes of it.
class Trial {
 public:
  /// Tensors have about `bytes` each, or a few values if that is 0.
  Trial(std::uint64_t seed, std::int64_t bytes) : random_(seed), bytes_(bytes) {
    story_ << "seed " << seed;
  }

  void run() {
    make_models();
    open_models();
    for (std::int64_t views = below(7); views > 0; --views) add_view();
    for (int way = 0; way < 5; ++way) deliver(way);
  }

  std::string story() const { return story_.str(); }

 private:
  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(random_() % end); }
  bool one_in(std::int64_t count) { return below(count) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  int either_spelling(std::int64_t axis, std::int64_t rank) {
    return static_cast<int>(one_in(2) ? axis : axis - rank);
  }
  std::string new_name() { return "n" + std::to_string(names_++); }

  Shape random_shape(DType dtype) {
    Shape shape(bytes_ == 0 ? below(6) : 1 + below(4));
    for (std::int64_t& length : shape) length = bytes_ == 0 && one_in(20) ? 0 : 1 + below(6);
    const std::int64_t values = bytes_ / std::max<std::int64_t>(bits_of(dtype) / 8, 2);
    while (product(shape) < values) {
      std::int64_t& length = shape[below(std::ssize(shape))];
      length += 1 + below(length * std::min(values / product(shape), std::int64_t{8}));
    }
    const std::int64_t block = dtype_info(dtype).block_elements;
    if (block > 1 && shape.empty()) shape = {1};
    if (product(shape) % block != 0) (one_in(3) ? shape.front() : shape.back()) *= block;
    return shape;
  }

  /// Tensors come in families that differ along one axis at most, so that many can be joined.
  void make_models() {
    for (std::int64_t families = bytes_ == 0 ? 1 + below(3) : 1; families > 0; --families) {
      DType dtype = plain_dtypes()[below(std::ssize(plain_dtypes()))].dtype;
      if (dtype == C128) dtype = F4;  // Files cannot hold it.
      Shape shape = random_shape(dtype);
      const bool only_numbers = !one_in(3);
      const std::vector<std::uint64_t> numbers = codes_of_numbers(dtype);
      for (std::int64_t members = 1 + below(bytes_ == 0 ? 3 : 2); members > 0; --members) {
        Model& model = models_.emplace_back(noise(new_name(), dtype, shape, random_()));
        if (only_numbers) {
          for (std::uint64_t& code : model.codes) code = numbers[code % numbers.size()];
        }
        story_ << "; " << model.name << " " << to_string(dtype) << to_string(shape);
        if (bytes_ == 0 && !shape.empty() && one_in(2)) shape[0] = below(3) * block_of(model);
      }
    }
  }

  struct Layout {
    Strides strides;
    std::int64_t first = 0;  ///< In values, as is `size`.
    std::int64_t size = 0;
  };

  /// Axes in any order and direction, with gaps. A packed dtype's blocks stay whole.
  Layout random_layout(const Model& model) {
    if (!has_whole_rows(model) || one_in(4)) return {{}, 0, product(model.shape)};
    const std::int64_t block = block_of(model);
    std::vector<std::size_t> order(model.shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::shuffle(order.begin() + (block > 1 ? 1 : 0), order.end(), random_);
    Layout layout{Strides(order.size()), 0, 1};
    for (const std::size_t axis : order) {
      const bool pinned = block > 1 && axis == order[0];
      const std::int64_t length = std::max(model.shape[axis], std::int64_t{1});
      const std::int64_t stride = layout.size + (!pinned && one_in(3) ? block : 0);
      const bool backwards = !pinned && one_in(4);
      layout.strides[axis] = backwards ? -stride : stride;
      if (backwards) layout.first += (length - 1) * stride;
      layout.size = pinned ? std::max(length, block) : length * stride;
    }
    story_ << " strides " << to_string(layout.strides);
    return layout;
  }

  /// The layout's bytes, with `kGap` wherever the model has no value.
  static std::string lay_out(const Model& model, const Layout& layout) {
    if (layout.strides.empty() && !model.codes.empty()) return pack(model.dtype, model.codes);
    std::vector<Offsets> axes;
    axes.reserve(layout.strides.size());
    for (std::size_t axis = 0; axis < layout.strides.size(); ++axis) {
      axes.push_back(multiples(model.shape[axis], layout.strides[axis]));
    }
    const Offsets offsets = sums(axes);
    std::vector<std::uint64_t> codes(layout.size, kGap);
    for (std::size_t i = 0; i < model.codes.size(); ++i) {
      codes[layout.first + offsets[i]] = model.codes[i];
    }
    return pack(model.dtype, codes);
  }

  static Tensor wrap(std::string bytes, const Model& model, const Layout& layout) {
    const auto owner = std::make_shared<std::string>(std::move(bytes));
    return Tensor::wrap(Buffer(owner->data(), owner->size(), owner), model.dtype, model.shape,
                        layout.strides, layout.first * bits_of(model.dtype) / 8);
  }

  std::vector<Stored> stored_models() const {
    std::vector<Stored> tensors(models_.size());
    std::ranges::transform(models_, tensors.begin(), stored);
    return tensors;
  }

  void open_models() {
    const std::int64_t way = below(7);
    story_ << "; source " << way;
    if (way == 0) {
      TensorMap tensors;
      for (const Model& model : models_) {
        const Layout layout = random_layout(model);
        tensors[model.name] = wrap(lay_out(model, layout), model, layout);
      }
      view_ = open(tensors);
    } else {
      const std::string file = file_of(stored_models(), one_in(2) ? 0 : below(8));
      if (way == 1) view_ = open(to_bytes(file));
      if (way == 2) view_ = open(stream_ = std::istringstream(file));
      if (way == 3) view_ = open(std::make_shared<WatchedSource>(file));
      if (way > 3) view_ = open(write_file(folder_ / "model.safetensors", file));
    }
    view_ = view_->select(names());  // The order of empty tensors in a file is left open.
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all(models_.size());
    std::ranges::transform(models_, all.begin(), &Model::name);
    return all;
  }

  void add_view() {
    Model& model = models_[below(std::ssize(models_))];
    story_ << "; " << model.name << " ";
    const std::int64_t kind = below(14);
    if (kind < 3) return add_slice(model);
    if (kind < 6) return add_transpose(model);
    if (kind < 8) return add_concat(model);
    if (kind < 11) return add_cast(model);
    if (kind < 12) {
      story_ << "byteswap";
      view_ = view_->byteswap(model.name);
      model = byteswap(std::move(model));
      return;
    }
    add_name_view(model);
  }

  /// Whether the view was made. Only one that may split a packed dtype's blocks can be refused.
  bool try_view(const Model& model, bool keeps_rows, const std::function<Checkpoint()>& make) {
    try {
      view_ = make();
      return true;
    } catch (const Error& error) {
      const bool may_split = block_of(model) > 1 && !(keeps_rows && has_whole_rows(model));
      if (!may_split || error.code() != ErrorCode::Unsupported) throw;
      story_ << " (refused)";
      return false;
    }
  }

  Slice random_slice(std::int64_t length, std::int64_t block) {
    if (one_in(4)) return {};
    if (length > 0 && one_in(bytes_ == 0 ? 5 : 12)) return Slice::at(below(2 * length) - length);
    if (one_in(bytes_ == 0 ? 5 : 50)) {
      const auto bound = [&] { return below(2 * length + 5) - length - 2; };
      return {bound(), bound(), 1 + below(length + 2)};
    }
    const auto margin = [&] { return below(length / 3 + 1) / block * block; };
    return {margin(), length - margin(), one_of<std::int64_t>({1, 1, 1, 2, 3})};
  }

  void add_slice(Model& model) {
    Slices slices(one_in(3) ? below(std::ssize(model.shape) + 1) : model.shape.size());
    story_ << "slice";
    for (std::size_t axis = 0; axis < slices.size(); ++axis) {
      const Slice part = slices[axis] = random_slice(model.shape[axis], block_of(model));
      story_ << (part.drop_axis ? " at " : " ") << part.start << ":"
             << part.stop.value_or(model.shape[axis]) << ":" << part.step;
    }
    if (try_view(model, slices.size() < model.shape.size(),
                 [&] { return view_->slice(model.name, slices); })) {
      model = slice(model, slices);
    }
  }

  void add_transpose(Model& model) {
    const std::int64_t rank = std::ssize(model.shape);
    if (rank == 0) return;
    const std::int64_t a = below(rank);
    const std::int64_t b = (a + 1 + below(std::max(rank - 1, std::int64_t{1}))) % rank;
    story_ << "transpose " << a << " " << b;
    const std::array axes{either_spelling(a, rank), either_spelling(b, rank)};
    if (try_view(model, std::max(a, b) + 1 < rank,
                 [&] { return view_->transpose(model.name, axes[0], axes[1]); })) {
      model = transpose(model, a, b);
    }
  }

  void add_concat(Model& first) {
    const bool stack = first.shape.empty() || one_in(3);
    const std::int64_t rank = std::ssize(first.shape) + (stack ? 1 : 0);
    const std::int64_t axis = below(rank);
    std::vector<Model> parts{first};
    for (const Model& other : models_) {
      Shape shape = first.shape;
      if (!stack && other.shape.size() == shape.size()) shape[axis] = other.shape[axis];
      const bool wanted = &other != &first || (parts.size() == 1 && one_in(2));
      if (wanted && other.dtype == first.dtype && other.shape == shape) parts.push_back(other);
    }
    Concat group{new_name(), {}, either_spelling(axis, rank), stack};
    for (const Model& part : parts) group.parts.push_back(part.name);
    story_ << (stack ? "stack " : "concat ") << axis << ::testing::PrintToString(group.parts);
    if (!try_view(first, axis + 1 < rank, [&] { return view_->concat({group}); })) return;
    first = concat(parts, axis, stack);
    first.name = group.name;
    std::erase_if(
        models_, [&](const Model& each) { return std::ranges::count(group.parts, each.name) > 0; });
  }

  DType random_target() {
    return one_of({F32, F32, F16, BF16, F64, F8_E4M3, F8_E5M2, F8_E4M3FNUZ, U8, I16, I64, C64});
  }

  void add_cast(Model& model) {
    const DType dtype = random_target();
    std::optional<Model> result = cast(model, dtype);
    if (!result) return;
    story_ << "cast " << to_string(dtype);
    const bool among_floats = dtype_info(dtype).kind == DTypeKind::Float &&
                              dtype_info(model.dtype).kind == DTypeKind::Float;
    view_ = among_floats ? view_->cast(dtype, model.name) : view_->cast_tensor(model.name, dtype);
    model = std::move(*result);
  }

  void add_name_view(Model& model) {
    const std::string name = model.name;
    if (one_in(3)) {
      model.name = new_name();
      story_ << "rename " << model.name;
      view_ = view_->rename({{"^" + name + "$", model.name}});
    } else if (models_.size() > 1 && one_in(2)) {
      story_ << "dropped";
      std::erase_if(models_, [&](const Model& each) { return each.name == name; });
      view_ = view_->filter(!Selector(name));
    } else {
      story_ << "shuffled";
      std::ranges::shuffle(models_, random_);
      view_ = view_->select(names());
    }
  }

  void deliver(int way) {
    const LoadOptions options{
        .io = one_of({IoMode::Auto, IoMode::Read, IoMode::Direct, IoMode::Map}),
        .threads = one_of({0U, 1U, 2U, 67U})};
    story_ << "; delivery " << way << " " << to_string(options.io) << " " << options.threads;
    if (way == 0) {
      ASSERT_EQ(view_->names(), names());
      expected_ = stored_models();
      expect_tensors(view_->load(options), expected_);
    }
    if (way == 1) {
      const Stored& one = expected_[below(std::ssize(expected_))];
      expect_tensors({{one.name, view_->load(one.name, options)}}, {one});
    }
    if (way == 2) expect_stream(options);
    if (way == 3) expect_chunks(options);
    if (way == 4) expect_filled(options);
  }

  void expect_stream(const LoadOptions& options) {
    std::vector<std::string> order;
    TensorMap tensors;
    for (const auto& [name, tensor] : view_->stream(options)) {
      order.push_back(name);
      tensors[name] = tensor;
    }
    EXPECT_EQ(order, names());
    expect_tensors(tensors, expected_);
  }

  void expect_chunks(const LoadOptions& options) {
    std::size_t index = 0;
    std::string bytes;
    for (const Chunk& chunk : view_->chunks(options)) {
      const Stored& wanted = expected_.at(index);
      ASSERT_EQ(chunk.info->name, wanted.name);
      ASSERT_EQ(chunk.info->shape, wanted.shape);
      ASSERT_EQ(chunk.offset, bytes.size());
      const DTypeInfo& type = dtype_info(wanted.dtype);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(chunk.bytes.data()) % type.alignment, 0);
      EXPECT_EQ(chunk.bytes.size() % type.block_bytes, 0);
      bytes.append(reinterpret_cast<const char*>(chunk.bytes.data()), chunk.bytes.size());
      if (!chunk.is_last()) continue;
      EXPECT_TRUE(same_bytes(std::exchange(bytes, {}), wanted.bytes)) << wanted.name;
      ++index;
    }
    EXPECT_EQ(index, expected_.size());
  }

  /// Compares whole buffers, so that a write between the values shows too.
  void expect_filled(const LoadOptions& options) {
    TensorMap destinations;
    std::map<std::string, std::string> images;
    for (const Model& each : models_) {
      const Model model = one_in(2) ? each : cast(each, random_target()).value_or(each);
      story_ << " " << model.name << " as " << to_string(model.dtype);
      const Layout layout = random_layout(model);
      images[model.name] = lay_out(model, layout);
      destinations[model.name] =
          wrap(pack(model.dtype, std::vector(layout.size, kGap)), model, layout);
    }
    view_->load_into(destinations, options);
    for (const auto& [name, image] : images) {
      const Buffer& buffer = destinations[name].buffer();
      EXPECT_TRUE(same_bytes({reinterpret_cast<char*>(buffer.data()), buffer.size()}, image))
          << name;
    }
  }

  static constexpr std::uint64_t kGap = 0xB;

  std::mt19937_64 random_;
  std::int64_t bytes_;
  int names_ = 0;
  std::ostringstream story_;
  TempFolder folder_;
  std::istringstream stream_;
  std::vector<Model> models_;
  std::vector<Stored> expected_;
  std::optional<Checkpoint> view_;
};

void run_trials(std::uint64_t& seed, int count, std::int64_t bytes) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  count /= 6;  // Each is that much slower.
#endif
  for (int i = 0; i < count; ++i) {
    Trial trial(seed++, bytes);
    try {
      trial.run();
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
    ASSERT_FALSE(::testing::Test::HasFailure()) << trial.story();
  }
}

TEST(ViewChains, OfAFewValues) {
  static std::uint64_t seed = 0;
  run_trials(seed, 1500, 0);
}

TEST(ViewChains, LargerThanACacheTile) {
  static std::uint64_t seed = 1'000'000;
  run_trials(seed, 60, 300'000);
}

TEST(ViewChains, LargerThanABandOfChunks) {
  static std::uint64_t seed = 2'000'000;
  run_trials(seed, 6, 4'500'000);
}

TEST(ViewChains, TransposedTensorComesInSeveralChunks) {
  constexpr std::int64_t kRows = 2100;
  constexpr std::int64_t kColumns = 2200;
  std::vector<std::uint64_t> values(kRows * kColumns);
  std::iota(values.begin(), values.end(), 0);
  const TempFolder folder;
  const auto path = write_file(folder / "m", file_of({{"w", U64, {kRows, kColumns}, raw(values)}}));
  std::string expected(values.size() * 8, '\0');
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&expected[i * 8], &values[i % kRows * kColumns + i / kRows], 8);
  }
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    std::string bytes;
    for (const Chunk& chunk : open(path).transpose("w").chunks({.io = io, .threads = 3})) {
      EXPECT_LT(chunk.bytes.size(), expected.size());
      bytes.append(reinterpret_cast<const char*>(chunk.bytes.data()), chunk.bytes.size());
    }
    EXPECT_TRUE(same_bytes(bytes, expected));
  }
}

}  // namespace view_chains_test
}  // namespace loadstone::test
