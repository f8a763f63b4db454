# Zig is clang with libc++ and the C headers of many systems. `scripts/setup zig` makes a launcher of
# each of its tools for each target. Set `zig_target` first.

if(DEFINED ENV{XDG_CACHE_HOME})
  set(launchers $ENV{XDG_CACHE_HOME}/loadstone/zig/${zig_target})
else()
  set(launchers $ENV{HOME}/.cache/loadstone/zig/${zig_target})
endif()
set(CMAKE_C_COMPILER ${launchers}/cc)
set(CMAKE_CXX_COMPILER ${launchers}/c++)
set(CMAKE_AR ${launchers}/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${launchers}/ranlib CACHE FILEPATH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF) # Zig refuses the flag for that.
include(${CMAKE_CURRENT_LIST_DIR}/cross.cmake)
