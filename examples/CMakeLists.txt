add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE loadstone::loadstone)
# People copy this code, so it stays free of warnings whatever LOADSTONE_WERROR says.
target_compile_options(tour PRIVATE -Wextra -Werror)

add_test(NAME tour COMMAND tour ${CMAKE_CURRENT_SOURCE_DIR}/tiny-model half.safetensors)
