# Chooses the files behind src/io/system/system.h and console.h.

if(LOADSTONE_SYSTEM)
  set(loadstone_system ${LOADSTONE_SYSTEM})
elseif(WIN32)
  set(loadstone_system windows)
elseif(APPLE)
  set(loadstone_system macos)
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(loadstone_system linux)
else()
  set(loadstone_system plain)
endif()

set(loadstone_system_folders ${loadstone_system})
if(NOT loadstone_system STREQUAL "windows")
  list(APPEND loadstone_system_folders posix)
endif()
if(NOT loadstone_system STREQUAL "linux")
  list(APPEND loadstone_system_folders not_linux)
endif()

# Sets `out` to the sources in this system's subfolders of `parent`.
function(loadstone_list_system_sources out parent)
  list(TRANSFORM loadstone_system_folders REPLACE "(.+)" "${parent}/\\1/*.cpp"
       OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

loadstone_list_system_sources(loadstone_system_sources ${PROJECT_SOURCE_DIR}/src/io/system)
set(loadstone_console_source ${loadstone_system_sources})
list(FILTER loadstone_console_source INCLUDE REGEX "/console\\.cpp$")
list(REMOVE_ITEM loadstone_system_sources ${loadstone_console_source})
