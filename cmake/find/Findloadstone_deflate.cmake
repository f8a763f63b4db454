# libdeflate has a CMake package only from version 1.15 on.

find_path(LOADSTONE_DEFLATE_INCLUDE_DIR libdeflate.h)
find_library(LOADSTONE_DEFLATE_LIBRARY NAMES deflate deflatestatic)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(loadstone_deflate
  REQUIRED_VARS LOADSTONE_DEFLATE_LIBRARY LOADSTONE_DEFLATE_INCLUDE_DIR)
if(loadstone_deflate_FOUND AND NOT TARGET loadstone_deflate::deflate)
  add_library(loadstone_deflate::deflate UNKNOWN IMPORTED)
  set_target_properties(loadstone_deflate::deflate PROPERTIES
    IMPORTED_LOCATION ${LOADSTONE_DEFLATE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${LOADSTONE_DEFLATE_INCLUDE_DIR})
endif()
