#include "kernels/ggml/blocks.h"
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

template <DType dtype>
struct Reference {
  static bool decode(const std::byte* in, std::byte* out, std::size_t count) {
    using Format = Block<dtype>;
    for (std::size_t i = 0; i < count; i += kRunValues) {
      const Byte* block = reinterpret_cast<const Byte*>(in) + i / Format::kValues * Format::kBytes;
      const Run run = Format::run(block, static_cast<int>(i % Format::kValues / kRunValues));
      std::array<float, kRunValues> values{};
      for (std::size_t j = 0; j < kRunValues; ++j) values[j] = value_of(Format::kCodes, run, j);
      std::memcpy(out + i * sizeof(float), values.data(), sizeof values);
    }
    return false;
  }
};

}  // namespace

CastKernel find_reference_decoder(DType dtype) { return find_for_block<Reference>(dtype); }

}  // namespace loadstone::kernels::ggml
