enable_language(C)

add_executable(capi_test capi_test.c frozen.c)
set_target_properties(capi_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(capi_test PRIVATE -pedantic)
set_source_files_properties(frozen.c PROPERTIES COMPILE_OPTIONS -std=c11)
target_link_libraries(capi_test PRIVATE loadstone Threads::Threads)
add_test(NAME capi COMMAND capi_test ${PROJECT_SOURCE_DIR}/examples/tiny-model)

add_executable(capi_convert_test convert_test.c)
set_target_properties(capi_convert_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(capi_convert_test PRIVATE -pedantic)
target_link_libraries(capi_convert_test PRIVATE loadstone)
add_test(NAME capi_convert COMMAND capi_convert_test)
