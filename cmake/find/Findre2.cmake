# RE2 has a CMake package only where it was built with CMake, which Debian 12's was not.

find_package(re2 CONFIG QUIET)
if(NOT TARGET re2::re2)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(loadstone_re2 QUIET IMPORTED_TARGET re2)
  endif()
  if(loadstone_re2_FOUND)
    add_library(re2::re2 INTERFACE IMPORTED)
    target_link_libraries(re2::re2 INTERFACE PkgConfig::loadstone_re2)
  endif()
endif()

if(TARGET re2::re2)
  set(loadstone_re2_target re2::re2)
endif()
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(re2 REQUIRED_VARS loadstone_re2_target)
