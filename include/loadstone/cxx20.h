#pragma once

// An #error would be followed by hundreds of others. A missing file ends the compilation at once.
#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#define LOADSTONE_ADVICE "Loadstone needs C++20: compile with -std=c++20, or use its C header, c.h"
#include LOADSTONE_ADVICE
#endif
