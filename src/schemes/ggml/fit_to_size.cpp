#include "schemes/ggml/fit_to_size.h"

#include "core/messages.h"

namespace loadstone::schemes {

void fit_to_size(std::span<PlannedTensor> /*plan*/, const SizeBudget& budget,
                 const ModelTraits& /*model*/, unsigned /*threads*/) {
  fail(ErrorCode::Unsupported,
       "--size: this version cannot choose types for {} bytes, of which {} are not for matrices; "
       "give --quantize",
       grouped(budget.size), grouped(budget.spoken_for));
}

}  // namespace loadstone::schemes
