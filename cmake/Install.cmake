include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loadstone)

# What a C compiler's driver leaves out when it links the static library.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
if(zig_target)
  set(cxx_runtime c++) # Zig does not tell CMake.
endif()

# Appends to `files` what the linker gets for these targets and flags, each after its users.
function(loadstone_list_link_files)
  foreach(item IN LISTS ARGN)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item "${item}")
    if(TARGET ${item})
      get_target_property(type ${item} TYPE)
      if(NOT type STREQUAL "INTERFACE_LIBRARY")
        get_target_property(file ${item} LOCATION)
        get_target_property(import_library ${item} IMPORTED_IMPLIB_RELEASE)
        if(import_library)
          set(file ${import_library})
        endif()
        loadstone_list_link_files(${file})
      endif()
      get_target_property(further ${item} INTERFACE_LINK_LIBRARIES)
      if(further)
        loadstone_list_link_files(${further})
      endif()
    elseif(item AND NOT item MATCHES "[<>]")
      # The name without a version outlives the library's upgrades.
      string(REGEX REPLACE "(\\.[0-9]+)*(\\.so|\\.dylib)[.0-9]*$" "\\2" lasting "${item}")
      if(EXISTS ${lasting})
        set(item ${lasting})
      endif()
      list(REMOVE_ITEM files ${item})
      list(APPEND files ${item})
    endif()
  endforeach()
  set(files ${files} PARENT_SCOPE)
endfunction()

# A static library works only with the very libraries that it was compiled against. So the package
# names their files, and looks for nothing: a search could find conda's or Homebrew's instead.
set(pc_libs -lloadstone)
if(NOT BUILD_SHARED_LIBS)
  set(files "")
  loadstone_list_link_files(${loadstone_libraries})
  foreach(file IN LISTS files)
    cmake_path(IS_PREFIX LOADSTONE_FETCH_PREFIX ${file} NORMALIZE is_fetched)
    if(is_fetched)
      install(FILES ${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/loadstone)
      cmake_path(GET file FILENAME name)
      list(APPEND pc_libs "\${libdir}/loadstone/${name}")
      set(file $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/loadstone/${name})
    elseif(IS_ABSOLUTE ${file} OR file MATCHES "^-")
      list(APPEND pc_libs ${file})
    else()
      list(APPEND pc_libs -l${file})
    endif()
    target_link_libraries(loadstone INTERFACE $<INSTALL_INTERFACE:$<LINK_ONLY:${file}>>)
  endforeach()
  foreach(library IN LISTS cxx_runtime)
    list(APPEND pc_libs -l${library})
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
              ${PROJECT_BINARY_DIR}/loadstone-config-version.cmake
        DESTINATION ${package_dir})

list(JOIN pc_libs " " pc_libs)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
                                 ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/loadstone.pc.in loadstone.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/loadstone.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(LOADSTONE_BUILD_CLI)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(loadstone_cli PROPERTIES
    INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${bin_to_lib}")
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
