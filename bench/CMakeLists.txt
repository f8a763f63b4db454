# The C++ contestants of scripts/bench.
find_package(Threads REQUIRED)

add_executable(bench_runner runner.cpp)
target_link_libraries(bench_runner PRIVATE loadstone::loadstone)

add_executable(bench_floor floor.cpp)
target_link_libraries(bench_floor PRIVATE Threads::Threads)
target_compile_options(bench_floor PRIVATE -march=native)

# The file system of bench/slow_disk.
find_package(PkgConfig)
pkg_check_modules(FUSE3 QUIET IMPORTED_TARGET fuse3)
if(FUSE3_FOUND)
  add_executable(bench_slow_mount slow_mount.cpp)
  target_link_libraries(bench_slow_mount PRIVATE PkgConfig::FUSE3)
endif()

# Microbenchmarks. They reach the library's insides, which a shared build hides.
if(NOT BUILD_SHARED_LIBS)
  find_package(benchmark REQUIRED)
  add_executable(kernels_bench kernels_bench.cpp)
  target_include_directories(kernels_bench PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(kernels_bench PRIVATE loadstone::loadstone benchmark::benchmark)

  add_library(bench_codecs MODULE codecs.cpp)
  target_include_directories(bench_codecs PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(bench_codecs PRIVATE loadstone::loadstone)
  set_target_properties(bench_codecs PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

  if(LOADSTONE_CUDA)
    add_executable(bench_gpu gpu.cpp)
    target_include_directories(bench_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_include_directories(bench_gpu SYSTEM PRIVATE ${LOADSTONE_CUDA_INCLUDE_DIR})
    target_link_libraries(bench_gpu PRIVATE loadstone::loadstone)
  endif()
endif()
