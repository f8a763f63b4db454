# A script. It writes the C++ file SOURCE, in which kConvertImage points to the bytes of the file
# IMAGE, or is null if no IMAGE is given.

set(pointer nullptr)
if(IMAGE)
  file(READ ${IMAGE} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
  set(array "alignas(16) static const unsigned char image[] = {${bytes}};\n")
  set(pointer image)
endif()
file(WRITE ${SOURCE} "${array}namespace loadstone::device::cuda {
extern const void* const kConvertImage = ${pointer};
}
")
