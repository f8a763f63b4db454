include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loadstone)
get_target_property(LOADSTONE_LIBRARY_TYPE loadstone TYPE)

install(TARGETS loadstone EXPORT loadstone-targets)
install(DIRECTORY include/loadstone TYPE INCLUDE)
install(EXPORT loadstone-targets NAMESPACE loadstone:: DESTINATION ${package_dir})

configure_package_config_file(cmake/loadstone-config.cmake.in loadstone-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(loadstone-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/loadstone-config.cmake
              ${PROJECT_BINARY_DIR}/loadstone-config-version.cmake cmake/Dependencies.cmake
        DESTINATION ${package_dir})

if(LOADSTONE_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(loadstone_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS loadstone_cli)
endif()
