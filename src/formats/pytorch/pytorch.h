#pragma once

#include <array>

#include "formats/format.h"
#include "formats/pytorch/document.h"

// What `torch.save` writes: a pickle in which tensors are calls, and their storages outside it.
// Those are members of a zip archive, or in the legacy form follow the pickle. A bare pickle of
// tensors or numpy arrays reads too.

namespace loadstone::formats::pytorch {

/// A dtype that has a storage class of its own, such as `torch.FloatStorage`.
struct StorageType {
  std::string_view name;
  DType dtype;
};

inline constexpr auto kStorageTypes = std::to_array<StorageType>({
    {"FloatStorage", DType::F32},
    {"HalfStorage", DType::F16},
    {"BFloat16Storage", DType::BF16},
    {"DoubleStorage", DType::F64},
    {"LongStorage", DType::I64},
    {"IntStorage", DType::I32},
    {"ShortStorage", DType::I16},
    {"CharStorage", DType::I8},
    {"ByteStorage", DType::U8},
    {"BoolStorage", DType::Bool},
    {"ComplexFloatStorage", DType::C64},
    {"ComplexDoubleStorage", DType::C128},
    // Only their widths matter.
    {"UntypedStorage", DType::U8},
    {"QUInt8Storage", DType::U8},
    {"QInt8Storage", DType::I8},
    {"QInt32Storage", DType::I32},
    {"QUInt4x2Storage", DType::U8},
    {"QUInt2x4Storage", DType::U8},
});

/// torch counts F4 values in pairs.
inline constexpr std::string_view kFp4Pairs = "float4_e2m1fn_x2";

bool recognizes(const Source& source, std::string_view head);
/// Gets a pickle, what the names of its tensors begin with, and the budget that it was read under.
using DocumentUser = std::function<void(const Document&, const std::string& prefix, Budget&)>;
/// Calls `use` for each of the file's pickles. The header gets only the file's own warnings.
void read_documents(const ParseInput& input, Header& header, const DocumentUser& use);
Header parse(const ParseInput& input);
std::unique_ptr<Encoder> make_encoder(const EncodeInput& input);

}  // namespace loadstone::formats::pytorch
