file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(loadstone_cli ${sources})
loadstone_join_sources(loadstone_cli)
target_sources(loadstone_cli PRIVATE ${loadstone_console_source})
# The optimiser would spend a long time on CLI11.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS ${loadstone_no_optimisation})
set_target_properties(loadstone_cli PROPERTIES OUTPUT_NAME loadstone)
target_include_directories(loadstone_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(loadstone_cli
  PRIVATE loadstone::loadstone CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto
          Threads::Threads)
if(MSVC)
  # It would otherwise share the name of its .pdb and .lib with the library.
  set_target_properties(loadstone_cli PROPERTIES PDB_NAME loadstone_cli ARCHIVE_OUTPUT_NAME loadstone_cli)
endif()
