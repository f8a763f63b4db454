#pragma once

#include <array>
#include <bit>

#include "formats/format.h"

// A little-endian u64 N, then N bytes of JSON, then the tensors' bytes with no gaps.

namespace loadstone::formats::safetensors {

static_assert(std::endian::native == std::endian::little, "tensors are delivered as stored");

inline constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
inline constexpr std::string_view kMetadataKey = "__metadata__";

/// The format's dtypes, in the order in which its reference writer puts their tensors.
inline constexpr std::array kDTypes{
    DType::U64,     DType::I64,         DType::F64,         DType::C64,     DType::F32,
    DType::U32,     DType::I32,         DType::BF16,        DType::F16,     DType::U16,
    DType::I16,     DType::F8_E5M2FNUZ, DType::F8_E4M3FNUZ, DType::F8_E8M0, DType::F8_E4M3,
    DType::F8_E5M2, DType::I8,          DType::U8,          DType::F6_E3M2, DType::F6_E2M3,
    DType::F4,      DType::Bool};

bool recognizes(const Source& source, std::string_view head);
Header parse(const ParseInput& input);
bool holds_metadata(std::string_view key, const MetadataValue& value);
std::unique_ptr<Encoder> make_encoder(const EncodeInput& input);

}  // namespace loadstone::formats::safetensors
