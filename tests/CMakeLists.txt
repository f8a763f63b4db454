find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(nlohmann_json REQUIRED)

if(BUILD_SHARED_LIBS)
  message(FATAL_ERROR "The tests reach the library's insides, so they need a static build.")
endif()

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${PROJECT_SOURCE_DIR}/src .)
target_link_libraries(test_support
  INTERFACE loadstone GTest::gmock GTest::gtest_main rapidcheck fmt::fmt hwy::hwy
            nlohmann_json::nlohmann_json)

if(LOADSTONE_SANITIZE MATCHES "address|thread")
  # The tests ask by g++'s names, which clang 19 lacks.
  string(TOUPPER ${CMAKE_MATCH_0} sanitizer)
  target_compile_definitions(test_support INTERFACE __SANITIZE_${sanitizer}__)
endif()

# The linker sends these calls through support/syscall_faults.cpp.
set(wrapped_calls open close pread preadv preadv2 pwrite mmap mincore fallocate sync_file_range
                  fsync flock ioctl clock_gettime rename link linkat unlink mkdir)
list(TRANSFORM wrapped_calls PREPEND "LINKER:--wrap=")
add_library(syscall_faults OBJECT support/syscall_faults.cpp)
target_include_directories(syscall_faults PRIVATE .)
target_link_libraries(test_support INTERFACE syscall_faults $<TARGET_OBJECTS:syscall_faults>)
target_link_options(test_support INTERFACE ${wrapped_calls})

# One program for each layer of src/. Each file has a namespace of its own name, so that they join.
set(layers io core kernels device formats engine bind models ops)
if(LOADSTONE_SANITIZE STREQUAL "thread")
  # These use one thread, and the sweeps over every call or byte are slow.
  list(REMOVE_ITEM layers core kernels)
  set(left_out *Replacing.A*Any* *Damage* Pytorch.AFile*Any* Pickle.* Folders.TheFileLimit*)
elseif(LOADSTONE_SANITIZE)
  # A killed process reports no leak. The file system without links has no unnamed files either.
  set(left_out *AKillAtAnyCall* *Replacing.A*Any*WithoutUnnamedFiles)
endif()
list(JOIN left_out : left_out)
foreach(layer IN LISTS layers)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE test_support)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1 --gtest_filter=-${left_out})
  if(NOT layer STREQUAL "kernels")
    loadstone_compile_quickly(${layer}_test)
    if(LOADSTONE_SANITIZE AND NOT layer STREQUAL "io")
      target_precompile_headers(${layer}_test REUSE_FROM io_test)
    endif()
  endif()
  loadstone_join_sources(${layer}_test)
endforeach()
target_link_libraries(models_test PRIVATE decode_request)
if(LOADSTONE_SANITIZE)
  loadstone_precompile_headers(loadstone)
  loadstone_precompile_headers(io_test <random> <gmock/gmock.h>)
endif()

add_subdirectory(capi)
add_subdirectory(faults)
if(LOADSTONE_REMOTE)
  add_subdirectory(remote)
endif()
if(LOADSTONE_CUDA)
  add_subdirectory(cuda)
else()
  message(WARNING "The CUDA tests are skipped: LOADSTONE_CUDA is off, or there is no cuda.h.")
endif()

# The peers' tests check through this program what `load` delivers.
if(NOT LOADSTONE_SANITIZE)
  add_executable(load_and_save peers/load_and_save.cpp)
  target_link_libraries(load_and_save PRIVATE loadstone)
endif()
