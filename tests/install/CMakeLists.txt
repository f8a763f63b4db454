# A stranger's project in one language, CXX or C. scripts/test-install builds it outside the checkout.
cmake_minimum_required(VERSION 3.22)
project(consumer VERSION 1.0 LANGUAGES ${LANGUAGE})

if(WAY STREQUAL "find_package")
  find_package(fmt QUIET)
  find_package(loadstone 0.1 REQUIRED)
else()
  include(Subproject.cmake)
endif()

add_executable(consumer $<IF:$<STREQUAL:${LANGUAGE},C>,consumer.c,consumer.cpp>)
target_link_libraries(consumer PRIVATE loadstone::loadstone)
target_compile_options(consumer PRIVATE -O0 -Wall -Wextra -Werror)
