find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN loadstone ${sources})
target_link_libraries(_native PRIVATE loadstone::loadstone Python::NumPy)
target_compile_definitions(_native PRIVATE LOADSTONE_HAS_CUDA=$<BOOL:${LOADSTONE_CUDA}>)
loadstone_join_sources(_native)
target_compile_options(nanobind-static PRIVATE -w)  # Its warnings are not ours to fix.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The library's symbols stay inside, where they cannot meet another copy's.
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS _native LIBRARY DESTINATION loadstone COMPONENT python)
if(SKBUILD AND LOADSTONE_BUILD_CLI)
  install(TARGETS loadstone_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
