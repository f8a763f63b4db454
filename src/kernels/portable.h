#pragma once

// Marks for code and tables that nvcc also compiles for a GPU.
#ifdef __CUDACC__
#define LOADSTONE_PORTABLE __host__ __device__ __forceinline__
#define LOADSTONE_PORTABLE_TABLE __device__ const
#else
#define LOADSTONE_PORTABLE [[gnu::always_inline]] inline
#define LOADSTONE_PORTABLE_TABLE inline constexpr
#endif
