enable_language(C)

# add_c_test(NAME SOURCES... [ARGUMENT WORD])
function(add_c_test name)
  cmake_parse_arguments(test "" ARGUMENT "" ${ARGN})
  add_executable(${name}_test ${test_UNPARSED_ARGUMENTS})
  set_target_properties(${name}_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${name}_test PRIVATE -pedantic)
  target_link_libraries(${name}_test PRIVATE loadstone Threads::Threads)
  set(command ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${name}_test> ${test_ARGUMENT})
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${command}" -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/${name}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/in_new_folder.cmake)
endfunction()

add_c_test(capi capi_test.c frozen.c ARGUMENT ${PROJECT_SOURCE_DIR}/examples/tiny-model)
set_source_files_properties(frozen.c PROPERTIES COMPILE_OPTIONS -std=c11)
add_c_test(capi_convert convert_test.c)
add_c_test(capi_model model_test.c)
