#pragma once

// Include this before any Highway header.

#include <hwy/base.h>

// Highway's HWY_NEON needs the AES instructions too, which a Raspberry Pi 4 lacks. The versions
// that state their number here have a target without them.
#ifdef HWY_MINOR
#define LOADSTONE_NEON HWY_NEON_WITHOUT_AES
#else
#define LOADSTONE_NEON HWY_NEON
#endif

// Each target costs compile time, so only those that gain something are built. A CPU that has none
// of them lands on one of Highway's two emulated targets, and runs the scalar reference.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | LOADSTONE_NEON | HWY_EMU128 | HWY_SCALAR))

// Both of these describe the target that is being compiled where they are used.
#define LOADSTONE_HAS_VECTORS (HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR)

// Highway's software F16 is wrong for infinities, so its F16 operations are used only where they
// are single instructions.
#define LOADSTONE_HAS_HARDWARE_F16 \
  (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == LOADSTONE_NEON)
