#pragma once

// Include this first. It stops the compiler from fusing a product and a sum into one rounding,
// which only some CPUs can do. The results are then the same on all of them.
#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif
