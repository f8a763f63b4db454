#pragma once

#include <cstdint>
#include <memory>

#include "formats/contents.h"
#include "io/remote_source.h"

namespace loadstone::formats::training {

/// Opens a file that lies within a `.distcp`: a `torch.save` archive, or a safetensors file.
class EmbeddedFile {
 public:
  EmbeddedFile(std::shared_ptr<const Source> outer, io::ByteRange range,
               const OpenOptions& options);

  const std::vector<TensorInfo>& tensors() const noexcept { return contents_.tensors; }
  /// In the outer file. Throws unless `stored` has the dtype and the shape of `expected`.
  Layout layout_of(const TensorInfo& stored, const TensorInfo& expected) const;

 private:
  std::shared_ptr<const Source> outer_;
  std::uint64_t offset_;
  Contents contents_;
};

}  // namespace loadstone::formats::training
