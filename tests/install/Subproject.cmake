# Builds Loadstone as a part of this project, from SOURCE in BINARY, and checks what that brings.

# Lists the cache's entries with their values, but for ours and the results of finding packages.
function(list_cache out)
  get_cmake_property(names CACHE_VARIABLES)
  list(FILTER names EXCLUDE REGEX "LOADSTONE|loadstone|^[a-z_]+_DIR$|CURL|OPENSSL|ZLIB|PKG_CONFIG")
  list(FILTER names EXCLUDE REGEX "^(FIND_PACKAGE_|CMAKE_HAVE_|FETCHCONTENT_|GIT_|prefix_result$)")
  foreach(name IN LISTS names)
    list(APPEND entries "${name}=$CACHE{${name}}")
  endforeach()
  set(${out} ${entries} PARENT_SCOPE)
endfunction()

function(list_targets out folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    list_targets(more ${child})
    list(APPEND targets ${more})
  endforeach()
  set(${out} ${targets} PARENT_SCOPE)
endfunction()

list_cache(before)
if(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(loadstone GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT}
                       SOURCE_DIR ${SOURCE} BINARY_DIR ${BINARY}
                       PATCH_COMMAND mkdir -p ${BINARY}) # It lies within the clone.
  FetchContent_MakeAvailable(loadstone)
else()
  add_subdirectory(${SOURCE} ${BINARY})
endif()

list_cache(changed)
list(REMOVE_ITEM changed ${before})
if(changed)
  message(FATAL_ERROR "Loadstone changed its parent's cache: ${changed}")
endif()

list_targets(targets ${PROJECT_SOURCE_DIR})
if(NOT targets STREQUAL "loadstone")
  message(FATAL_ERROR "Loadstone added more than its library: ${targets}")
endif()

set_target_properties(loadstone PROPERTIES
  CXX_COMPILER_LAUNCHER "${PROJECT_SOURCE_DIR}/ccache-from;${BINARY}")
