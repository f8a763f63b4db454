find_package(Python 3.11 REQUIRED
             COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
if(APPLE AND zig_target)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared) # Zig makes no bundles, and Python loads either.
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# nanobind can keep to the stable ABI from Python 3.12 on, and ignores the word before that.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN loadstone ${sources})
target_link_libraries(_native PRIVATE loadstone::loadstone Python::NumPy)
target_compile_definitions(_native PRIVATE LOADSTONE_HAS_CUDA=$<BOOL:${LOADSTONE_CUDA}>)
loadstone_join_sources(_native)
foreach(nanobind IN ITEMS nanobind-static nanobind-static-abi3)
  if(TARGET ${nanobind})
    target_compile_options(${nanobind} PRIVATE -w)  # Its warnings are not ours to fix.
    if(nanobind MATCHES abi3 AND NOT MSVC)
      # Under the stable ABI nanobind forgets this header, which libc++ does not bring along.
      target_compile_options(${nanobind} PUBLIC "SHELL:-include cstdio")
    endif()
    set_target_properties(${nanobind} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endforeach()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The library's symbols stay inside, where they cannot meet another copy's.
  target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
if(APPLE AND zig_target)
  # Zig's linker cannot read nanobind's list of the symbols that Python will give.
  set_target_properties(nanobind-static-abi3 PROPERTIES INTERFACE_LINK_OPTIONS "")
  set_target_properties(_native PROPERTIES LINK_OPTIONS "LINKER:-undefined,dynamic_lookup")
elseif(zig_target)
  # At Python's exit glibc unwinds its daemon threads with libgcc's unwinder, through the frames of
  # native/gil.h. Those must use the same one, and not Zig's own.
  execute_process(COMMAND gcc -print-file-name=libgcc_s.so.1 OUTPUT_VARIABLE unwinder
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(_native PRIVATE ${unwinder})
endif()

install(TARGETS _native LIBRARY DESTINATION loadstone COMPONENT python)
if(SKBUILD AND LOADSTONE_BUILD_CLI)
  install(TARGETS loadstone_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
