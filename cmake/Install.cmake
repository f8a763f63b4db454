include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loadstone)

# What a C compiler's driver leaves out when it links the static library.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
if(NOT BUILD_SHARED_LIBS)
  foreach(library IN LISTS cxx_runtime)
    target_link_libraries(loadstone
      INTERFACE $<INSTALL_INTERFACE:$<$<NOT:$<LINK_LANGUAGE:CXX>>:${library}>>)
  endforeach()
endif()

install(TARGETS loadstone EXPORT loadstone-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/loadstone TYPE INCLUDE)
install(EXPORT loadstone-targets NAMESPACE loadstone:: DESTINATION ${package_dir})

configure_package_config_file(cmake/loadstone-config.cmake.in loadstone-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(loadstone-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/loadstone-config.cmake
              ${PROJECT_BINARY_DIR}/loadstone-config-version.cmake cmake/Dependencies.cmake
        DESTINATION ${package_dir})

# The static library's dependencies go in Libs as they are. With Requires, --static would add all
# that libcurl uses in turn, whose development packages few systems have.
set(pc_libs -lloadstone)
if(NOT BUILD_SHARED_LIBS)
  set(modules fmt simdjson libhwy re2 zlib libdeflate)
  if(LOADSTONE_REMOTE)
    list(APPEND modules libcurl libssl libcrypto pugixml)
  endif()
  pkg_check_modules(loadstone_uses REQUIRED QUIET ${modules})
  set(system_libraries ${cxx_runtime} ${CMAKE_DL_LIBS})
  list(TRANSFORM system_libraries PREPEND -l)
  list(APPEND pc_libs ${loadstone_uses_LDFLAGS} ${system_libraries} -pthread)
  list(REMOVE_DUPLICATES pc_libs)
endif()
list(JOIN pc_libs " " pc_libs)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
                                 ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/loadstone.pc.in loadstone.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/loadstone.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(LOADSTONE_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(loadstone_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS loadstone_cli)
endif()

# The program writes its own completion, from the flags that it parses.
if(LOADSTONE_BUILD_CLI AND NOT CMAKE_CROSSCOMPILING)
  set(shells bash zsh fish)
  set(places bash-completion/completions/loadstone zsh/site-functions/_loadstone
             fish/vendor_completions.d/loadstone.fish)
  set(scripts "")
  foreach(shell place IN ZIP_LISTS shells places)
    set(script ${PROJECT_BINARY_DIR}/completion.${shell})
    add_custom_command(OUTPUT ${script} DEPENDS loadstone_cli VERBATIM
                       COMMAND loadstone_cli completion ${shell} > ${script})
    list(APPEND scripts ${script})
    cmake_path(GET place PARENT_PATH folder)
    cmake_path(GET place FILENAME name)
    install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
  endforeach()
  add_custom_target(loadstone_completion ALL DEPENDS ${scripts})
endif()
