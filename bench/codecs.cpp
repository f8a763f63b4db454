// The codecs as C functions, so that bench/codecs calls them in the way that it calls ggml's.

#include <cstddef>

#include "kernels/ggml/decode.h"
#include "kernels/ggml/encode.h"
#include "kernels/scaled/scaled.h"

using namespace loadstone;
using namespace loadstone::kernels;

#pragma GCC visibility push(default)
extern "C" {

ggml::Encoder block_encoder(const char* dtype) { return ggml::find_encoder(parse_dtype(dtype)); }
CastKernel block_decoder(const char* dtype) { return ggml::find_decoder(parse_dtype(dtype)); }

Encoded encode_affine(int bits, std::size_t group, const std::byte* values, std::byte* codes,
                      float* scales, float* biases, std::size_t count) {
  return scaled::kernels().encode_affine({bits, group}, values, codes, scales, biases, count);
}

void decode_affine(int bits, std::size_t group, std::byte* values, const std::byte* codes,
                   const float* scales, const float* biases, std::size_t count) {
  scaled::kernels().decode_affine({bits, group}, codes, scales, biases, values, count);
}
}
#pragma GCC visibility pop
