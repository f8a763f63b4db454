#pragma once

#include "formats/format.h"

// An npy file is a signature, a version, a Python dict that describes one array, and its values.
// An npz file is a zip archive of them.

namespace loadstone::formats {

/// What an array with no name is called, as in `numpy.savez`.
inline constexpr const char* kUnnamedArray = "arr_0";

namespace npy {
bool recognizes(const Source& source, std::string_view head);
Header parse(const ParseInput& input);
std::unique_ptr<Encoder> make_encoder(const EncodeInput& input);
}  // namespace npy

namespace npz {
bool recognizes(const Source& source, std::string_view head);
Header parse(const ParseInput& input);
std::unique_ptr<Encoder> make_encoder(const EncodeInput& input);
}  // namespace npz

}  // namespace loadstone::formats
