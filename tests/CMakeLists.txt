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

# One program for each layer of src/.
foreach(layer core io kernels device formats engine)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE test_support)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()
