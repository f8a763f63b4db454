# A stranger's project, which knows Loadstone only as an installed package. See scripts/test-install.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(loadstone 0.1 REQUIRED)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE loadstone::loadstone)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)
