# Of the CUDA toolkit, the library needs one header. It opens the driver at run time.

find_path(LOADSTONE_CUDA_INCLUDE_DIR cuda.h
          HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda PATH_SUFFIXES include)
string(COMPARE NOTEQUAL "${LOADSTONE_CUDA_INCLUDE_DIR}" LOADSTONE_CUDA_INCLUDE_DIR-NOTFOUND found)
option(LOADSTONE_CUDA "Deliver to CUDA devices; on if cuda.h is found" ${found})
if(LOADSTONE_CUDA AND NOT found)
  message(FATAL_ERROR "LOADSTONE_CUDA needs the CUDA toolkit's cuda.h; set CUDA_HOME.")
endif()
