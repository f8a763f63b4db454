#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "loadstone/error.h"
#include "loadstone/export.h"
#include "loadstone/options.h"

namespace loadstone {

namespace lora {
class AdapterContents;
}

/// A LoRA or DoRA adapter, for `Checkpoint::merge_lora` or `Decoder::attach`. Cheap to copy and
/// safe to share between threads.
class LOADSTONE_API Adapter {
 public:
  /// From opening.
  std::vector<Warning> warnings() const;
  /// The same adapter with its updates multiplied by `scale`. Whole tensors and trained tokens
  /// stay as they are.
  Adapter scaled(double scale) const;

 private:
  friend class lora::AdapterContents;

  explicit Adapter(std::shared_ptr<const lora::AdapterContents> contents);

  std::shared_ptr<const lora::AdapterContents> contents_;
  double strength_ = 1;
};

/// Takes the folder or the weights file of an adapter from PEFT, mlx-lm or go-mlx, a GGUF adapter,
/// or a LoRA in one file with no config. Reads the config and the headers, and throws for any
/// option that would not be applied.
LOADSTONE_API Adapter open_adapter(const std::filesystem::path& path,
                                   const OpenOptions& options = {});

}  // namespace loadstone
