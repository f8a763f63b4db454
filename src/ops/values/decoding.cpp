#include "loadstone/values.h"

namespace loadstone {

bool is_decoded(DType /*dtype*/) { return true; }

}  // namespace loadstone
