file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(stand_in_driver SHARED ${sources})
target_include_directories(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
target_include_directories(stand_in_driver SYSTEM PUBLIC ${LOADSTONE_CUDA_INCLUDE_DIR})
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
loadstone_join_sources(stand_in_driver)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(cuda_test ${sources})
loadstone_join_sources(cuda_test)
target_include_directories(cuda_test SYSTEM PRIVATE ${LOADSTONE_CUDA_INCLUDE_DIR})
target_link_libraries(cuda_test PRIVATE test_support ${CMAKE_DL_LIBS})
add_dependencies(cuda_test stand_in_driver)
loadstone_compile_quickly(cuda_test)

# The program finds its model from the working folder, so that it also runs on another machine.
set(run_cuda_test COMMAND cuda_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME cuda_stand_in ${run_cuda_test})
set_tests_properties(cuda_stand_in PROPERTIES ENVIRONMENT
                     "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand-in;LOADSTONE_NEEDS_GPU=1")
if(NOT LOADSTONE_SANITIZE) # NVIDIA's driver does not start under them.
  add_test(NAME cuda_real ${run_cuda_test})
endif()
