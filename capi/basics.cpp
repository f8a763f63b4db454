// The version, dtypes and memory counters.

#include "values.h"

using namespace loadstone;
using namespace loadstone::capi;

const char* loadstone_version(void) { return borrowed(version()).data; }

const char* loadstone_dtype_name(loadstone_dtype dtype) {
  if (dtype < 1 || std::cmp_greater(dtype, dtypes().size())) return nullptr;
  return borrowed(to_string(static_cast<DType>(dtype))).data;
}

loadstone_status loadstone_parse_dtype(const char* name, loadstone_dtype* out,
                                       loadstone_error* error) {
  return guarded(error, [&] {
    required(out, "out") = static_cast<loadstone_dtype>(parse_dtype(text(name, "name")));
  });
}

loadstone_status loadstone_memory(loadstone_memory_stats* out, loadstone_error* error) {
  return guarded(error, [&] {
    const MemoryStats now = memory();
    give({0, now.active, now.mapped, now.peak}, out);
  });
}

void loadstone_reset_peak(void) { reset_peak(); }
