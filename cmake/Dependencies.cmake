# What the library links. The installed package reads this file too, for a static library.

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(simdjson REQUIRED)
find_package(hwy REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
if(NOT TARGET PkgConfig::loadstone_re2)
  pkg_check_modules(loadstone_re2 REQUIRED IMPORTED_TARGET re2)
endif()
