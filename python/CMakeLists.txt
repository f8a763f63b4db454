find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN loadstone ${sources})
target_link_libraries(_native PRIVATE loadstone::loadstone Python::NumPy)
if(SKBUILD)
  # Most of each source's time goes to the same headers. clang-tidy needs the sources apart.
  set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_options(nanobind-static PRIVATE -w)  # Its warnings are not ours to fix.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The library's symbols stay inside, where they cannot meet another copy's.
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS _native LIBRARY DESTINATION loadstone COMPONENT python)
if(SKBUILD AND LOADSTONE_BUILD_CLI)
  install(TARGETS loadstone_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
