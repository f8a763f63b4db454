// The encoders of IQ2 and IQ3, with one block in each lane.
//
// A few values at a time get a point of a codebook and their signs, and each part of a block has a
// scale that is an odd number times the block's unit. For each odd number that is tried, every
// point is judged. That is cheap because a point's error is that of its first half plus that of its
// second, and there are few different halves.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_IQ_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_IQ_BLOCKS_INL_H
#undef LOADSTONE_GGML_IQ_BLOCKS_INL_H
#else
#define LOADSTONE_GGML_IQ_BLOCKS_INL_H
#endif

#include "kernels/ggml/fitting-inl.h"
#include "kernels/ggml/grids.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

/// A codebook as the search reads it.
template <const auto& grid>
struct Codebook {
  using Shape = std::remove_cvref_t<decltype(grid)>;
  static constexpr std::size_t kWidth = Shape::kWidth, kLevels = Shape::kLevels,
                               kHalfWidth = kWidth / 2;
  static constexpr std::size_t kHalves =
      kWidth == 8 ? kLevels * kLevels * kLevels * kLevels : kLevels * kLevels;

  static constexpr float kTopLevel = grid.levels[kLevels - 1];

  /// For each point, where the errors of its two halves lie in a table, in bytes.
  static constexpr auto kPlaces = [] {
    std::array<std::array<std::uint16_t, 2>, Shape::kCount> places{};
    for (std::size_t point = 0; point < places.size(); ++point) {
      for (std::size_t half = 0; half < 2; ++half) {
        std::size_t index = 0;
        for (std::size_t i = 0; i < kHalfWidth; ++i)
          index = index * kLevels + grid.level_at(point, half * kHalfWidth + i);
        places[point][half] = static_cast<std::uint16_t>((half * kHalves + index) * sizeof(Floats));
      }
    }
    return places;
  }();

  /// The least weighted error of any point times `scale`. With `tells_point`, its low ten bits are
  /// that point's index.
  template <bool tells_point>
  static HWY_NOINLINE Words least_error(const Floats* targets, const Floats* weights,
                                        Floats scale) {
    std::array<Floats, 2 * kHalves> halves;
    for (std::size_t half = 0; half < 2; ++half)
      errors_of_halves(targets + half * kHalfWidth, weights + half * kHalfWidth, scale,
                       &halves[half * kHalves]);
    const auto* table = reinterpret_cast<const std::byte*>(halves.data());
    std::array<Words, 4> least;  // Errors are not negative, so their bits order them.
    least.fill(words(UINT32_MAX));
    for (std::uint32_t first = 0; first < kPlaces.size(); first += least.size()) {
#pragma GCC unroll 4
      for (std::uint32_t k = 0; k < least.size(); ++k) {
        const auto [low, high] = kPlaces[first + k];
        Words error = as_words(*reinterpret_cast<const Floats*>(table + low) +
                               *reinterpret_cast<const Floats*>(table + high));
        if constexpr (tells_point) error = (error & words(~1023U)) | words(first + k);
        least[k] = hn::Min(least[k], error);
      }
    }
    return hn::Min(hn::Min(least[0], least[1]), hn::Min(least[2], least[3]));
  }

  /// The coordinates of each lane's point.
  static HWY_NOINLINE void look_up(Words points, Floats* coordinates) {
    std::array<std::uint32_t, kLanes> indices{};
    hn::StoreU(points, WordsTag(), indices.data());
    for (std::size_t i = 0; i < kWidth; ++i) {
      std::array<float, kLanes> lanes{};
      for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] = grid.at(indices[lane], i);
      coordinates[i] = hn::LoadU(FloatsTag(), lanes.data());
    }
  }

 private:
  static HWY_INLINE void errors_of_halves(const Floats* targets, const Floats* weights,
                                          Floats scale, Floats* errors) {
    std::array<std::array<Floats, kLevels>, kHalfWidth> single;
    for (std::size_t i = 0; i < kHalfWidth; ++i) {
      for (std::size_t level = 0; level < kLevels; ++level) {
        const Floats miss = targets[i] - scale * floats(grid.levels[level]);
        single[i][level] = weights[i] * miss * miss;
      }
    }
    if constexpr (kHalfWidth == 2) {
      add_all_pairs(single[0], single[1], errors);
    } else {
      std::array<Floats, kLevels * kLevels> first, second;
      add_all_pairs(single[0], single[1], first.data());
      add_all_pairs(single[2], single[3], second.data());
      add_all_pairs(first, second, errors);
    }
  }

  template <std::size_t count>
  static HWY_INLINE void add_all_pairs(const std::array<Floats, count>& first,
                                       const std::array<Floats, count>& second, Floats* sums) {
    for (const Floats one : first) {
#pragma GCC unroll 9
      for (const Floats other : second) *sums++ = one + other;
    }
  }
};

/// How a type uses its codebook: `value = unit * factor * (2 * scale + 1) * coordinate * sign`.
struct CodebookUse {
  std::size_t part_values;
  float factor;
  bool has_seven_signs;  ///< The eighth follows from them, since an even number are negative.
  float usual_size;      ///< The root mean square of normal values over their best scale.
};

/// What is stored of a block.
struct CodebookBlock {
  std::array<Words, 64> points;  ///< For each four or eight values.
  std::array<Words, 32> signs;   ///< For each eight.
  std::array<Words, 16> scales;  ///< For each part.
  Floats unit;
  Floats largest;  ///< As a `BlockEncoder` returns.
};

/// The signs of eight values. Each target is its value times the sign that it gets, so it is
/// negative for the one that takes the wrong sign, which is that for which this costs least.
HWY_NOINLINE inline Words take_signs(const Floats* values, const Floats* weights, bool must_be_even,
                                     Floats* targets) {
  Words signs = words(0), parity = words(0), cheapest = words(UINT32_MAX);
  for (int i = 0; i < 8; ++i) {
    const Words sign = hn::ShiftRight<31>(as_words(values[i]));
    signs = signs | hn::ShiftLeftSame(sign, i);
    parity = parity ^ sign;
    cheapest =
        hn::Min(cheapest, (as_words(weights[i] * hn::Abs(values[i])) & words(~7U)) | words(i));
  }
  for (int i = 0; i < 8; ++i) {
    const Words flips =
        must_be_even ? hn::IfThenElseZero((cheapest & words(7)) == words(i), parity) : words(0);
    targets[i] = as_floats(as_words(hn::Abs(values[i])) | hn::ShiftLeft<31>(flips));
    signs = signs ^ hn::ShiftLeftSame(flips, i);
  }
  return must_be_even ? signs & words(127) : signs;
}

/// A scale near the best, from the size of the targets, half weighted and half not.
HWY_NOINLINE inline Floats guessed_scale(const Floats* targets, const Floats* weights,
                                         const CodebookUse& use) {
  Floats total = floats(0), squares = floats(0), plain = floats(0);
  for (std::size_t i = 0; i < use.part_values; ++i) {
    total = total + weights[i];
    squares = squares + weights[i] * targets[i] * targets[i];
    plain = plain + targets[i] * targets[i];
  }
  const Floats mean =
      (squares / total + plain / floats(static_cast<float>(use.part_values))) * floats(0.5F);
  return hn::Sqrt(mean) * floats(1 / use.usual_size);
}

/// The weighted error of a part if each group of values got its best point times `scale`.
template <class Book>
HWY_INLINE Floats error_of_part(const Floats* targets, const Floats* weights, std::size_t count,
                                Floats scale) {
  Floats error = floats(0);
  for (std::size_t i = 0; i < count; i += Book::kWidth)
    error = error + as_floats(Book::template least_error<false>(targets + i, weights + i, scale));
  return error;
}

/// A `guess` from a part's usual size clips a value that is several times that size. This returns a
/// larger scale where that loses less, and else the guess.
template <class Book>
HWY_INLINE Floats scale_for_outlier(const Floats* targets, const Floats* weights, std::size_t count,
                                    Floats guess) {
  const Floats reach = guess * floats(Book::kTopLevel);
  Floats peak = reach, worst = floats(0);
  for (std::size_t i = 0; i < count; ++i) {
    const Floats clipped = hn::Max(targets[i] - reach, floats(0));
    const Floats cost = weights[i] * clipped * clipped;
    peak = hn::IfThenElse(cost > worst, targets[i], peak);
    worst = hn::Max(cost, worst);
  }
  const auto has_outlier = peak > reach * floats(1.5F);
  if (hn::AllFalse(FloatsTag(), has_outlier)) return guess;
  Floats best = guess, least = error_of_part<Book>(targets, weights, count, guess);
  const Floats whole = peak * floats(1 / Book::kTopLevel);
  for (const Floats scale : {(guess + whole) * floats(0.5F), whole}) {
    const Floats error = error_of_part<Book>(targets, weights, count, scale);
    best = hn::IfThenElse(hn::And(has_outlier, error < least), scale, best);
    least = hn::Min(error, least);
  }
  return best;
}

/// From 0 to 15. It tries the guess and its neighbours, and then goes on in the better direction.
template <class Book>
HWY_INLINE Floats best_odd_scale(const Floats* targets, const Floats* weights, std::size_t count,
                                 Floats guess) {
  Floats best = floats(0), least = hn::Inf(FloatsTag());
  const auto attempt = [&](Floats scale) HWY_ATTR {
    scale = clamp(scale, 0, 15);
    const Floats error = error_of_part<Book>(targets, weights, count, scale + scale + floats(1));
    best = hn::IfThenElse(error < least, scale, best);
    least = hn::Min(error, least);
    return error;
  };
  const Floats middle = clamp(nearest((guess - floats(1)) * floats(0.5F)), 1, 14);
  attempt(middle);
  const Floats below = attempt(middle - floats(1)), above = attempt(middle + floats(1));
  const Floats direction = hn::IfThenElse(above < below, floats(1), floats(-1));
  attempt(middle + direction + direction);
  return best;
}

template <const auto& grid>
HWY_INLINE CodebookBlock search_codebook(const Blocks& blocks, const CodebookUse& use) {
  using Book = Codebook<grid>;
  CodebookBlock block;
  std::array<Floats, 256> weights, targets;
  weigh(blocks, weights.size(), weights.data(), Book::kWidth == 8 ? 0.25F : kUsualEmphasis);
  for (std::size_t i = 0; i < targets.size(); i += 8)
    block.signs[i / 8] =
        take_signs(blocks.values + i, &weights[i], use.has_seven_signs, &targets[i]);

  const std::size_t parts = targets.size() / use.part_values;
  std::array<Floats, 16> guesses;
  Floats largest = floats(0);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = part * use.part_values;
    guesses[part] = scale_for_outlier<Book>(&targets[first], &weights[first], use.part_values,
                                            guessed_scale(&targets[first], &weights[first], use));
    largest = hn::Max(largest, guesses[part]);
  }
  const Floats unit = signed_unit(largest * floats(1 / (30 * use.factor)));
  const Floats per_step = floats(1 / use.factor) / unit;
  for (Floats& target : targets) target = target * per_step;

  Floats products = floats(kNegligible), squares = floats(kNegligible), wanted = floats(0);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = part * use.part_values;
    const Floats scale = best_odd_scale<Book>(&targets[first], &weights[first], use.part_values,
                                              guesses[part] * per_step);
    const Floats odd = scale + scale + floats(1);
    block.scales[part] = whole_number(scale);
    for (std::size_t i = first; i < first + use.part_values; i += Book::kWidth) {
      const Words point =
          Book::template least_error<true>(&targets[i], &weights[i], odd) & words(1023);
      block.points[i / Book::kWidth] = point;
      std::array<Floats, Book::kWidth> coordinates;
      Book::look_up(point, coordinates.data());
      for (std::size_t k = 0; k < Book::kWidth; ++k) {
        const Floats stored = odd * coordinates[k], weight = weights[i + k];
        products = products + weight * targets[i + k] * stored;
        squares = squares + weight * stored * stored;
        wanted = wanted + weight * targets[i + k] * targets[i + k];
      }
    }
  }
  const Floats closest = hn::Max(products, floats(0)) / squares;
  // At two bits, the unit with the least error shrinks every output by a tenth. That compounds from
  // layer to layer, until a model no longer forms the large activations of its attention sink. So
  // IQ2 takes the unit that keeps the outputs' size.
  const Floats unshrunk =
      hn::Min(wanted / hn::Max(products, floats(kNegligible)), closest * floats(1.25F));
  const Floats fitted = Book::kWidth == 8 ? unshrunk : closest;
  block.unit = nearest_half(hn::Min(unit * fitted, floats(kLargestHalf)));
  block.largest = hn::Max(unit, blocks.peak * floats(1.0F / 8192));
  return block;
}

/// The low `bits` of several fields in one word, with the first lowest.
HWY_INLINE Words packed_fields(const Words* fields, int bits, int from = 0) {
  Words word = words(0);
  for (int i = 0; i * bits < 32 - (bits == 7 ? 4 : 0); ++i)
    word = word | hn::ShiftLeftSame(hn::ShiftRightSame(fields[i], from) & words((1U << bits) - 1),
                                    i * bits);
  return word;
}

/// Writes `bits` of each field from bit `from` on, and returns where they end.
HWY_NOINLINE inline std::size_t put_fields(const Words* fields, std::size_t count, int bits,
                                           int from, std::size_t at, const Destination& to) {
  std::array<Words, 16> packed;
  const std::size_t per_word = 32 / bits;
  for (std::size_t i = 0; i < count / per_word; ++i)
    packed[i] = packed_fields(fields + i * per_word, bits, from);
  to.put(at, packed.data(), count / per_word);
  return at + count / per_word * 4;
}

/// The four times seven signs of a part of 32, and its scale.
HWY_INLINE Words signs_and_scale(const CodebookBlock& block, std::size_t part) {
  return packed_fields(&block.signs[4 * part], 7) | hn::ShiftLeft<28>(block.scales[part]);
}

inline Floats encode_iq2_xxs(const Blocks& blocks, const Destination& to) {
  const CodebookBlock block = search_codebook<kIq2XxsGrid>(blocks, {32, 0.125F, true, 24.5F});
  std::array<Words, 16> parts;
  for (std::size_t part = 0; part < 8; ++part) {
    parts[2 * part] = packed_fields(&block.points[4 * part], 8);
    parts[2 * part + 1] = signs_and_scale(block, part);
  }
  to.put_half(0, block.unit);
  to.put(2, parts.data(), parts.size());
  return block.largest;
}

inline Floats encode_iq2_xs(const Blocks& blocks, const Destination& to) {
  CodebookBlock block = search_codebook<kIq2XsGrid>(blocks, {16, 0.125F, true, 23});
  for (std::size_t i = 0; i < 32; ++i)
    block.points[i] = block.points[i] | hn::ShiftLeft<9>(block.signs[i]);
  to.put_half(0, block.unit);
  put_fields(block.scales.data(), 16, 4, 0, put_fields(block.points.data(), 32, 16, 0, 2, to), to);
  return block.largest;
}

inline Floats encode_iq2_s(const Blocks& blocks, const Destination& to) {
  const CodebookBlock block = search_codebook<kIq2SGrid>(blocks, {16, 0.125F, false, 25.5F});
  to.put_half(0, block.unit);
  std::size_t at = put_fields(block.points.data(), 32, 8, 0, 2, to);
  at = put_fields(block.signs.data(), 32, 8, 0, at, to);
  at = put_fields(block.points.data(), 32, 2, 8, at, to);
  put_fields(block.scales.data(), 16, 4, 0, at, to);
  return block.largest;
}

inline Floats encode_iq3_xxs(const Blocks& blocks, const Destination& to) {
  const CodebookBlock block = search_codebook<kIq3XxsGrid>(blocks, {32, 0.25F, true, 28});
  std::array<Words, 8> parts;
  for (std::size_t part = 0; part < parts.size(); ++part)
    parts[part] = signs_and_scale(block, part);
  to.put_half(0, block.unit);
  to.put(put_fields(block.points.data(), 64, 8, 0, 2, to), parts.data(), parts.size());
  return block.largest;
}

inline Floats encode_iq3_s(const Blocks& blocks, const Destination& to) {
  const CodebookBlock block = search_codebook<kIq3SGrid>(blocks, {32, 1, false, 6.5F});
  to.put_half(0, block.unit);
  std::size_t at = put_fields(block.points.data(), 64, 8, 0, 2, to);
  at = put_fields(block.points.data(), 64, 1, 8, at, to);
  at = put_fields(block.signs.data(), 32, 8, 0, at, to);
  put_fields(block.scales.data(), 8, 4, 0, at, to);
  return block.largest;
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
