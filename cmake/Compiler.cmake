# Settings for every target of this project. None of them reaches a project that uses it.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(MSVC)
  # The two warnings are of GCC's pragmas and attributes, which only ask for speed.
  add_compile_options(/utf-8 /bigobj /Zc:preprocessor /W3 /wd4068 /wd5030)
else()
  # A product and a sum must round twice on every CPU, or Arm would give other bytes than x86.
  add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion)
  if(LOADSTONE_WERROR)
    add_compile_options(-Werror)
  endif()
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00 _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On Windows g++ does not align the stack for the AVX registers that it spills there.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang" AND NOT MSVC)
  # Fields are left out of designated initialisers on purpose.
  add_compile_options(-Wno-missing-field-initializers)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "AppleClang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 21)
  add_compile_options(-fexperimental-library) # For std::stop_token.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 reports overlap in correct std::string concatenation, and overflow in fmt::join.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ then collects its own garbage only above 1 GiB, and makes the same code sooner. The notes on
  # Arm's calling convention are about g++ 10.
  add_compile_options(--param=ggc-min-heapsize=524288 -Wno-psabi)
endif()

if(LOADSTONE_SANITIZE)
  add_compile_options(-fsanitize=${LOADSTONE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LOADSTONE_SANITIZE})
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(LOADSTONE_CCACHE ccache)
  if(LOADSTONE_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${LOADSTONE_CCACHE})
  endif()
endif()

# For targets whose speed does not matter, and on which the optimiser would spend a long time.
set(loadstone_no_optimisation $<IF:$<BOOL:${MSVC}>,/Od,-O0>)
function(loadstone_compile_quickly target)
  target_compile_options(${target} PRIVATE ${loadstone_no_optimisation})
endfunction()

# Parses the usual headers, and any further ones, once for the whole target. Only the sanitizers'
# builds do so: in the others a missing #include shows, and ccache shares the objects.
function(loadstone_precompile_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <map> <ranges> <set> <thread> <fmt/format.h>
    ${PROJECT_SOURCE_DIR}/include/loadstone/loadstone.h ${ARGN})
  # A package upgrade gives unchanged system headers new dates, for which clang would refuse them.
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  get_target_property(optimised ${target} SOURCES)
  list(FILTER optimised INCLUDE REGEX "/src/kernels/") # Their flags differ from the header's.
  set_property(SOURCE ${optimised} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Most of a source's time goes to headers and templates that its neighbours use too. So the private
# names of one layer must differ.
function(loadstone_join_sources target)
  if(NOT LOADSTONE_JOIN_SOURCES)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "_vector\\.cpp$") # These include themselves, for Highway.
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    # The hot folders stay apart, so that other code has no say in what is inlined there.
    if(LOADSTONE_JOIN_SOURCES STREQUAL "LAYER" AND
       (LOADSTONE_SANITIZE OR NOT folder MATCHES "^src/(kernels|engine/(delivery|steps))"))
      string(REGEX MATCH "^[^/]+(/[^/]+)?" folder ${folder})
    endif()
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
