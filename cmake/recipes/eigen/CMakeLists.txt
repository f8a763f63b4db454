# Eigen is headers alone, but its own project looks for compilers and builds a BLAS.
cmake_minimum_required(VERSION 3.22)
project(eigen LANGUAGES NONE)

add_library(Eigen INTERFACE)
install(DIRECTORY ${SOURCE}/Eigen DESTINATION include/eigen3)
install(TARGETS Eigen EXPORT Eigen3Config INCLUDES DESTINATION include/eigen3)
install(EXPORT Eigen3Config NAMESPACE Eigen3:: DESTINATION share/eigen3/cmake)
