find_package(nlohmann_json 3.10 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/capi/*.cpp)
if(NOT LOADSTONE_CUDA)
  list(FILTER sources EXCLUDE REGEX "/src/device/cuda/")
endif()
if(NOT LOADSTONE_REMOTE)
  list(FILTER sources EXCLUDE REGEX "/src/remote/(aws|http|hub|stores)/")
endif()
add_library(loadstone ${sources})
add_library(loadstone::loadstone ALIAS loadstone)

target_compile_features(loadstone PUBLIC cxx_std_20)
target_compile_definitions(loadstone PRIVATE LOADSTONE_VERSION="${PROJECT_VERSION}")
target_include_directories(loadstone
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(loadstone
  PRIVATE Threads::Threads fmt::fmt simdjson::simdjson hwy::hwy PkgConfig::loadstone_re2 ZLIB::ZLIB
          PkgConfig::loadstone_deflate $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if(LOADSTONE_REMOTE)
  target_compile_definitions(loadstone PRIVATE LOADSTONE_REMOTE)
  target_link_libraries(loadstone
    PRIVATE CURL::libcurl OpenSSL::SSL OpenSSL::Crypto pugixml::pugixml)
  # SimpleIni is used as a header alone. Its pkg-config file would link ICU.
  find_path(LOADSTONE_SIMPLEINI_INCLUDE_DIR SimpleIni.h REQUIRED)
  target_include_directories(loadstone SYSTEM PRIVATE ${LOADSTONE_SIMPLEINI_INCLUDE_DIR})
endif()
if(LOADSTONE_CUDA)
  target_compile_definitions(loadstone PRIVATE LOADSTONE_CUDA)
  target_include_directories(loadstone SYSTEM PRIVATE ${LOADSTONE_CUDA_INCLUDE_DIR})
  target_link_libraries(loadstone PRIVATE ${CMAKE_DL_LIBS})
endif()
loadstone_join_sources(loadstone)
if(LOADSTONE_SANITIZE AND NOT LOADSTONE_BUILD_FUZZER)
  # Only the kernels run for long enough to repay the optimiser.
  loadstone_compile_quickly(loadstone)
  list(FILTER sources INCLUDE REGEX "/src/kernels/")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -Og)
endif()
