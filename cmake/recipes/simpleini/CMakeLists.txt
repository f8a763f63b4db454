# Only the header is used.
cmake_minimum_required(VERSION 3.22)
project(simpleini LANGUAGES NONE)

install(FILES ${SOURCE}/SimpleIni.h DESTINATION include)
