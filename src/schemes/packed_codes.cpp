#include "schemes/packed_codes.h"

#include <array>
#include <functional>
#include <numeric>

#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/scaled/scaled.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using kernels::codes::FirstNibble;
using kernels::codes::NibbleTable;

/// This many codes fill whole words, whatever their bits.
constexpr std::int64_t kRunOfCodes = 32;

/// Its inputs are the words, and perhaps a codebook. It takes boxes of whole runs only.
class UnpackedRuns final : public DerivedStep {
 public:
  using Unpack = std::function<void(const NibbleTable& codebook, const std::byte* codes,
                                    std::byte* values, std::size_t count)>;

  UnpackedRuns(const std::vector<StepPtr>& inputs, Shape shape, int bits, Unpack unpack)
      : DerivedStep(DType::F32, std::move(shape), inputs),
        bits_(bits),
        unpack_(std::move(unpack)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    NibbleTable codebook = kernels::codes::kFp4;
    if (inputs().size() > 1)
      input(1).produce(whole(input(1).shape()), reinterpret_cast<std::byte*>(&codebook), worker);
    Scratch scratch(worker);
    unpack_(codebook, fetch(input(), words_for(box), worker, scratch), out, volume(box));
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(words_for(box)));
  }

  std::size_t widest_value() const override {
    return std::max<std::uint64_t>(sizeof(float),
                                   divide_up(input().widest_value() * bits_, word_bits()));
  }

 private:
  std::int64_t word_bits() const { return std::int64_t{8} * input().type().block_bytes; }
  Box words_for(const Box& box) const { return with_last_axis_scaled(box, bits_, word_bits()); }

  int bits_;
  Unpack unpack_;
};

/// A row that ends inside a run is padded, unpacked, and cut to its length.
StepPtr unpacked_step(std::vector<StepPtr> inputs, int bits, std::int64_t length,
                      UnpackedRuns::Unpack unpack) {
  StepPtr& words = inputs.front();
  Shape shape = words->shape();
  const std::int64_t runs = (length + kRunOfCodes - 1) / kRunOfCodes;
  const std::int64_t words_in_run = kRunOfCodes * bits / 8 / words->type().block_bytes;
  if (const std::int64_t missing = runs * words_in_run - shape.back(); missing > 0) {
    shape.back() = missing;
    words = concat_step({words, zeros_step(words->dtype(), shape)}, shape.size() - 1);
  }
  shape.back() = runs * kRunOfCodes;
  StepPtr padded = from_whole_blocks_step(
      std::make_shared<UnpackedRuns>(inputs, shape, bits, std::move(unpack)), kRunOfCodes);
  if (shape.back() == length) return padded;
  shape.back() = length;
  return slice_step(padded, whole(shape));
}

UnpackedRuns::Unpack looking_up(FirstNibble first) {
  return [first](const NibbleTable& codebook, const std::byte* codes, std::byte* values,
                 std::size_t count) {
    kernels::codes::kernels().look_up_nibbles(codebook, first, codes, values, count);
  };
}

}  // namespace

std::int64_t codes_in_whole_words(int bits) { return kWordBits / std::gcd(kWordBits, bits); }

StepPtr integer_codes_step(const StepPtr& words, int bits, std::int64_t length, int offset) {
  // These are MLX's affine codes, with a scale of 1, in a single group.
  return unpacked_step(
      {words}, bits, length,
      [bits, bias = static_cast<float>(-offset)](const NibbleTable& /*codebook*/,
                                                 const std::byte* codes, std::byte* values,
                                                 std::size_t count) {
        constexpr float kOne = 1;
        kernels::scaled::kernels().decode_affine({bits, count}, codes, &kOne, &bias, values, count);
      });
}

StepPtr fp4_codes_step(const StepPtr& words, std::int64_t length) {
  return unpacked_step({words}, 4, length, looking_up(FirstNibble::Low));
}

StepPtr codebook_codes_step(const StepPtr& words, std::int64_t length, const StepPtr& codebook,
                            FirstNibble first) {
  return unpacked_step({words, codebook}, 4, length, looking_up(first));
}

}  // namespace loadstone::schemes
