#include "kernels/ggml/all_blocks.h"
#include "kernels/ggml/decode.h"

namespace loadstone::kernels::ggml {
namespace {

float value_of(const Codes& codes, const Run& run, std::size_t i) {
  int code = run.low[i] >> run.low_shift & ((1 << codes.low_bits) - 1);
  if (codes.high_bits != 0) {
    const unsigned high =
        codes.high_is_bit_mask ? word_at(run.high) >> i : run.high[i] >> run.high_shift;
    code |= static_cast<int>(high & ((1U << codes.high_bits) - 1)) << codes.low_bits;
  }
  const float product =
      times(run.scale,
            static_cast<std::int8_t>(codes.uses_table ? codes.table[code] : code - codes.zero));
  return codes.has_offset ? product + run.offset : product;
}

template <class Format>
float value_at(const Run& run, std::size_t i) {
  return value_of(Format::kCodes, run, i);
}

template <class Format>
float value_at(const CodebookRun& run, std::size_t i) {
  constexpr std::size_t kWidth = Format::kGrid.kWidth;
  const std::int8_t coordinate = Format::kGrid.at(run.points[i / kWidth], i % kWidth);
  const int sign = (run.negative >> i & 1U) != 0 ? -1 : 1;
  return times(run.scale, Format::kAddsSign ? 8 * coordinate + sign : sign * coordinate);
}

template <class Format>
float value_at(const DigitRun& run, std::size_t i) {
  const auto fraction = static_cast<Byte>(run.bytes[run.places->byte[i]] * run.places->power[i]);
  return times(run.scale, Format::kTable[fraction * Format::kBase / 256]);
}

template <DType dtype>
struct Reference {
  static bool decode(const std::byte* in, std::byte* out, std::size_t count) {
    using Format = Block<dtype>;
    for (std::size_t i = 0; i < count; i += kRunValues) {
      const Byte* block = reinterpret_cast<const Byte*>(in) + i / Format::kValues * Format::kBytes;
      const auto run = Format::run(block, static_cast<int>(i % Format::kValues / kRunValues));
      std::array<float, kRunValues> values{};
      for (std::size_t j = 0; j < kRunValues; ++j) values[j] = value_at<Format>(run, j);
      std::memcpy(out + i * sizeof(float), values.data(), sizeof values);
    }
    return false;
  }
};

}  // namespace

CastKernel find_reference_decoder(DType dtype) { return find_for_any_block<Reference>(dtype); }

}  // namespace loadstone::kernels::ggml
