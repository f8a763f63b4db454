add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE loadstone::loadstone)
# People copy this code, so it stays free of warnings whatever LOADSTONE_WERROR says.
target_compile_options(tour PRIVATE "$<IF:$<BOOL:${MSVC}>,/W4,-Wextra;-Werror>")

add_test(NAME tour COMMAND tour ${CMAKE_CURRENT_SOURCE_DIR}/tiny-model half.safetensors)

add_library(decode_request STATIC decode/experts.cpp decode/request.cpp)
target_include_directories(decode_request PUBLIC decode)
target_link_libraries(decode_request PUBLIC loadstone::loadstone PRIVATE Eigen3::Eigen)

if(LOADSTONE_BUILD_CLI)
  add_executable(loadstone-decode decode/main.cpp)
  target_link_libraries(loadstone-decode PRIVATE decode_request CLI11::CLI11)
  loadstone_compile_quickly(loadstone-decode)
endif()
