cmake_minimum_required(VERSION 3.25)

set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
project(chord VERSION 0.1.0 LANGUAGES CXX CUDA)

option(CHORD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CHORD_WERROR "Fail on compiler warnings, register spills and serialised WGMMAs" ${PROJECT_IS_TOP_LEVEL})
option(CHORD_RACECHECK "Build for compute-sanitizer's racecheck: every lane arrives on barriers" OFF)

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known_archs)
string(REGEX MATCHALL "[0-9]+" known_archs "${known_archs}")
list(FILTER known_archs INCLUDE REGEX "^(90|100|103)$")
set(CHORD_ARCHS "${known_archs}" CACHE STRING "GPU architectures, out of 90, 100 and 103")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(TRANSFORM CHORD_ARCHS APPEND "a-real" OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Warnings.cmake)

add_subdirectory(src/kernels)
add_subdirectory(src/tuner)
add_subdirectory(src/cli)
include(cmake/Install.cmake)

if(CHORD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
