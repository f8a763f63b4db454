# Of the CUDA toolkit, the library needs one header. It opens the driver at run time.

find_path(LOADSTONE_CUDA_INCLUDE_DIR cuda.h
          HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda PATH_SUFFIXES include)
string(COMPARE NOTEQUAL "${LOADSTONE_CUDA_INCLUDE_DIR}" LOADSTONE_CUDA_INCLUDE_DIR-NOTFOUND found)
option(LOADSTONE_CUDA "Deliver to CUDA devices; on if cuda.h is found" ${found})
if(LOADSTONE_CUDA AND NOT found)
  message(FATAL_ERROR "LOADSTONE_CUDA needs the CUDA toolkit's cuda.h; set CUDA_HOME.")
endif()

# With an nvcc that works here, the library also carries a kernel that converts dtypes on the
# device. Without one, the CPU converts them.
set(nvcc_flags -std=c++20 --expt-relaxed-constexpr --fmad=false)
if(LOADSTONE_CUDA)
  find_program(LOADSTONE_NVCC nvcc HINTS ${LOADSTONE_CUDA_INCLUDE_DIR}/../bin)
  if(LOADSTONE_NVCC AND NOT DEFINED LOADSTONE_NVCC_STATUS)
    file(WRITE ${PROJECT_BINARY_DIR}/nvcc_check.cu "#include <bit>\nint i = std::bit_cast<int>(1U);\n")
    execute_process(COMMAND ${LOADSTONE_NVCC} ${nvcc_flags} -ptx nvcc_check.cu
                    WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE status
                    OUTPUT_QUIET ERROR_QUIET)
    set(LOADSTONE_NVCC_STATUS ${status} CACHE INTERNAL "0 if nvcc compiles C++20 here")
  endif()
  string(COMPARE EQUAL "${LOADSTONE_NVCC_STATUS}" 0 found)
  option(LOADSTONE_CUDA_KERNEL "Convert dtypes on CUDA devices; it has not run on one" OFF)
  set(LOADSTONE_CUDA_ARCHITECTURES all-major CACHE STRING "The value for nvcc's -arch")
endif()

# Adds the source that defines kConvertImage.
function(loadstone_add_cuda_kernel target)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/convert_image.cpp)
  set(embed -DSOURCE=${source} -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernel.cmake)
  if(LOADSTONE_CUDA_KERNEL)
    set(kernel ${PROJECT_SOURCE_DIR}/src/device/cuda/convert.cu)
    set(image ${CMAKE_CURRENT_BINARY_DIR}/convert.fatbin)
    add_custom_command(OUTPUT ${source} DEPENDS ${kernel} DEPFILE ${source}.d VERBATIM
      COMMAND ${LOADSTONE_NVCC} ${nvcc_flags} -arch=${LOADSTONE_CUDA_ARCHITECTURES}
              -Wno-deprecated-gpu-targets -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
              -MD -MF ${source}.d -MT ${source} -fatbin ${kernel} -o ${image}
      COMMAND ${CMAKE_COMMAND} -DIMAGE=${image} ${embed})
  else()
    add_custom_command(OUTPUT ${source} VERBATIM COMMAND ${CMAKE_COMMAND} ${embed})
  endif()
  target_sources(${target} PRIVATE ${source})
endfunction()
