# The shared library's name and symbols.

# The name follows the C ABI, which only grows, so it does not change with the version.
set_target_properties(loadstone PROPERTIES SOVERSION 0 VERSION ${PROJECT_VERSION}
                      DEFINE_SYMBOL "") # Static and shared then compile alike.

if(BUILD_SHARED_LIBS AND WIN32)
  target_compile_definitions(loadstone PRIVATE LOADSTONE_BUILDING_DLL)
elseif(BUILD_SHARED_LIBS AND NOT APPLE)
  set(script ${PROJECT_BINARY_DIR}/exports.map)
  configure_file(cmake/exports.map.in ${script} @ONLY)
  target_link_options(loadstone PRIVATE "LINKER:--version-script=${script}")
  set_target_properties(loadstone PROPERTIES LINK_DEPENDS ${script})
endif()
