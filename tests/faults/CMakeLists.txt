# A program of its own, because it replaces operator new and pthread_create.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(faults_test ${sources})
target_link_libraries(faults_test PRIVATE test_support ZLIB::ZLIB ${CMAKE_DL_LIBS})
loadstone_compile_quickly(faults_test)
loadstone_join_sources(faults_test)

# The linker sends these calls through hooks.cpp.
set(hooked_calls fstat madvise munmap opendir readdir inflateInit2_ deflateInit2_)
list(TRANSFORM hooked_calls PREPEND "LINKER:--wrap=")
target_link_options(faults_test PRIVATE ${hooked_calls})

set(stride 1)
set(left_out "")
if(LOADSTONE_SANITIZE)
  target_precompile_headers(faults_test REUSE_FROM io_test)
  set(stride 23)
  set(left_out *Killing*) # A killed process reports nothing.
endif()
if(LOADSTONE_SANITIZE STREQUAL "thread")
  set(left_out *Killing*:*OneThread*)
  # As a C++ driver, clang links an operator new that cannot be replaced.
  target_link_options(faults_test PRIVATE $<$<CXX_COMPILER_ID:Clang>:--driver-mode=gcc>)
  target_link_libraries(faults_test PRIVATE stdc++ m)
endif()
add_test(NAME faults COMMAND faults_test --gtest_brief=1 --gtest_filter=-${left_out})
set_tests_properties(faults PROPERTIES ENVIRONMENT LOADSTONE_FAULT_STRIDE=${stride} TIMEOUT 600)
