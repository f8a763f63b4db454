# The other tests here need the Python package. These need only Python, to serve their URLs, and so
# they also run under the sanitizers.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_executable(urls_test urls_test.cpp)
target_link_libraries(urls_test PRIVATE test_support CURL::libcurl)
loadstone_compile_quickly(urls_test)
if(LOADSTONE_SANITIZE)
  target_precompile_headers(urls_test REUSE_FROM io_test)
endif()
add_test(NAME urls WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests
         COMMAND ${Python3_EXECUTABLE} -B -m servers.for_program ${CMAKE_CROSSCOMPILING_EMULATOR}
                 $<TARGET_FILE:urls_test> --gtest_brief=1)
