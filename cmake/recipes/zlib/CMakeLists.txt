# zlib's own project always builds a shared library too, and renames a file among its sources.
cmake_minimum_required(VERSION 3.22)
project(zlib LANGUAGES C)

file(GLOB sources ${SOURCE}/*.c)
list(FILTER sources EXCLUDE REGEX "/gz[a-z]+\\.c$")
add_library(z STATIC ${sources})
install(TARGETS z)
install(FILES ${SOURCE}/zlib.h ${SOURCE}/zconf.h TYPE INCLUDE)
