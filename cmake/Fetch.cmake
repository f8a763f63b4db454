# Builds a missing dependency as a static library, while CMake configures, and installs it in
# LOADSTONE_FETCH_PREFIX. There `find_package` finds it as it would any other, and none of its
# targets or options joins this project or one that includes it.

# loadstone_pin(NAME ARGUMENT... [OPTIONS KEY=VALUE...]): the arguments are FetchContent's.
macro(loadstone_pin name)
  set(loadstone_pin_${name} ${ARGN})
endmacro()

# loadstone_require(NAME PACKAGE ARGUMENT...): `find_package`, and the pin NAME if that fails.
macro(loadstone_require name package)
  if(LOADSTONE_FETCH)
    # One that was fetched before is brought up to its pin.
    if(NOT EXISTS ${LOADSTONE_FETCH_PREFIX}/stamps/${name})
      find_package(${package} ${ARGN} QUIET)
    endif()
    if(NOT ${package}_FOUND)
      loadstone_fetch(${name})
      list(PREPEND CMAKE_PREFIX_PATH ${LOADSTONE_FETCH_PREFIX})
      if(CMAKE_CROSSCOMPILING)
        list(PREPEND CMAKE_FIND_ROOT_PATH ${LOADSTONE_FETCH_PREFIX})
      endif()
    endif()
  endif()
  find_package(${package} ${ARGN} REQUIRED)
endmacro()

# Runs a command, and shows its output only if it fails.
function(loadstone_run_for name)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    message(NOTICE "${output}")
    message(FATAL_ERROR "${name} is not installed, and building it failed. Install it instead.")
  endif()
endfunction()

function(loadstone_fetch name)
  set(prefix ${LOADSTONE_FETCH_PREFIX})
  # MSVC's runtime for debugging cannot be mixed with its other one. Visual Studio's generator has no
  # type yet, and gets Release.
  set(type Release)
  if(MSVC AND CMAKE_BUILD_TYPE STREQUAL "Debug")
    set(type Debug)
  endif()
  string(JOIN " " wanted "${loadstone_pin_${name}}" ${CMAKE_CXX_COMPILER_ID}
         ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS} ${CMAKE_OSX_ARCHITECTURES}
         ${CMAKE_OSX_DEPLOYMENT_TARGET} ${CMAKE_MSVC_RUNTIME_LIBRARY} ${type})
  if(EXISTS ${prefix}/stamps/${name})
    file(READ ${prefix}/stamps/${name} built)
    if(built STREQUAL wanted)
      return()
    endif()
  endif()

  cmake_parse_arguments(pin "" "" OPTIONS ${loadstone_pin_${name}})
  if(LOADSTONE_FETCH_SOURCES)
    set(source ${LOADSTONE_FETCH_SOURCES}/${name})
  else()
    message(STATUS "Downloading ${name}, which is not installed")
    if(POLICY CMP0135)
      cmake_policy(SET CMP0135 NEW)
    endif()
    include(FetchContent)
    FetchContent_Declare(loadstone_${name} ${pin_UNPARSED_ARGUMENTS} SOURCE_SUBDIR only-download)
    FetchContent_MakeAvailable(loadstone_${name})
    set(source ${loadstone_${name}_SOURCE_DIR})
  endif()

  message(STATUS "Building ${name}, which is not installed")
  set(project ${PROJECT_SOURCE_DIR}/cmake/recipes/${name})
  if(NOT EXISTS ${project})
    set(project ${source})
  endif()
  set(settings ${prefix}/build/${name}.cmake)
  file(WRITE ${settings} "")
  foreach(variable IN ITEMS
          TOOLCHAIN_FILE MAKE_PROGRAM C_COMPILER CXX_COMPILER C_FLAGS CXX_FLAGS OSX_ARCHITECTURES
          OSX_DEPLOYMENT_TARGET OSX_SYSROOT MSVC_RUNTIME_LIBRARY PREFIX_PATH FIND_ROOT_PATH)
    if(CMAKE_${variable})
      file(APPEND ${settings} "set(CMAKE_${variable} [[${CMAKE_${variable}}]] CACHE STRING \"\")\n")
    endif()
  endforeach()
  list(TRANSFORM pin_OPTIONS PREPEND -D)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(tree ${prefix}/build/${name})
  file(REMOVE_RECURSE ${tree})
  loadstone_run_for(${name} ${CMAKE_COMMAND} -S ${project} -B ${tree} -G ${CMAKE_GENERATOR}
    -C ${settings} -DSOURCE=${source} -DJOBS=${cores} -DCMAKE_BUILD_TYPE=${type}
    -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF
    -DBUILD_TESTING=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_CXX_STANDARD=17
    -DCMAKE_POLICY_VERSION_MINIMUM=3.10 ${pin_OPTIONS})
  loadstone_run_for(${name} ${CMAKE_COMMAND} --build ${tree} --config ${type} --parallel ${cores})
  loadstone_run_for(${name} ${CMAKE_COMMAND} --install ${tree} --config ${type})
  file(REMOVE_RECURSE ${tree})

  # Whoever passes the result on must pass these on with it.
  file(GLOB licences LIST_DIRECTORIES false ${source}/LICEN[CS]E* ${source}/COPYING*)
  file(COPY ${licences} DESTINATION ${prefix}/licences/${name})
  file(WRITE ${prefix}/stamps/${name} "${wanted}")
endfunction()
