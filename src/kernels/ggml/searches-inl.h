// The encoders that search for their scales. With one lane, each is its own scalar reference.

// Highway compiles this file once for each target, so the guard toggles.
#if defined(LOADSTONE_GGML_SEARCHES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOADSTONE_GGML_SEARCHES_INL_H
#undef LOADSTONE_GGML_SEARCHES_INL_H
#else
#define LOADSTONE_GGML_SEARCHES_INL_H
#endif

#include "kernels/ggml/encode.h"
#include "kernels/ggml/iq_blocks-inl.h"
#include "kernels/ggml/k_blocks-inl.h"
#include "kernels/ggml/small_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::ggml::HWY_NAMESPACE {

/// A type that has a plain rule too searches only if it is told the importance.
template <Encoder plain, Encoder searching>
Encoded search_if_weighted(const std::byte* in, const float* importance, std::byte* out,
                           std::size_t count) {
  return (importance != nullptr ? searching : plain)(in, importance, out, count);
}

/// `Plain<dtype>::encode` follows ggml's rule for a block of 32.
template <template <DType> class Plain>
Encoder find_among_encoders(DType dtype) {
  using enum DType;
  switch (dtype) {
    case Q8_0:
      return Plain<Q8_0>::encode;
    case Q4_0:
      return search_if_weighted<Plain<Q4_0>::encode,
                                encode_blocks<Q4_0, 32, encode_searched<WholeNumbers<8>, 4>>>;
    case Q5_0:
      return search_if_weighted<Plain<Q5_0>::encode,
                                encode_blocks<Q5_0, 32, encode_searched<WholeNumbers<16>, 5>>>;
    case Q4_1:
      return search_if_weighted<Plain<Q4_1>::encode,
                                encode_blocks<Q4_1, 32, encode_searched_with_minimum<4>>>;
    case Q5_1:
      return search_if_weighted<Plain<Q5_1>::encode,
                                encode_blocks<Q5_1, 32, encode_searched_with_minimum<5>>>;
    case IQ4_NL:
      return encode_blocks<IQ4_NL, 32, encode_searched<NonLinearNumbers, 4>>;
    case MXFP4:
      return encode_blocks<MXFP4, 32, encode_mxfp4>;
    case Q2_K:
      return encode_blocks<Q2_K, 256, encode_q2_k>;
    case Q3_K:
      return encode_blocks<Q3_K, 256, encode_q3_k>;
    case Q4_K:
      return encode_blocks<Q4_K, 256, encode_q4_k>;
    case Q5_K:
      return encode_blocks<Q5_K, 256, encode_q5_k>;
    case Q6_K:
      return encode_blocks<Q6_K, 256, encode_q6_k>;
    case IQ4_XS:
      return encode_blocks<IQ4_XS, 256, encode_iq4_xs>;
    case IQ3_S:
      return encode_blocks<IQ3_S, 256, encode_iq3_s>;
    case IQ3_XXS:
      return encode_blocks<IQ3_XXS, 256, encode_iq3_xxs>;
    case IQ2_S:
      return encode_blocks<IQ2_S, 256, encode_iq2_s>;
    case IQ2_XS:
      return encode_blocks<IQ2_XS, 256, encode_iq2_xs>;
    case IQ2_XXS:
      return encode_blocks<IQ2_XXS, 256, encode_iq2_xxs>;
    default:
      return nullptr;
  }
}

}  // namespace loadstone::kernels::ggml::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // toggling guard
