find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(loadstone_cli ${sources})
loadstone_join_sources(loadstone_cli)
# The optimiser would spend a long time on CLI11.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(loadstone_cli PROPERTIES OUTPUT_NAME loadstone)
target_include_directories(loadstone_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(loadstone_cli
  PRIVATE loadstone::loadstone CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto
          Threads::Threads)
