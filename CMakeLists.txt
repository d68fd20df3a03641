cmake_minimum_required(VERSION 3.25)

set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
project(chord VERSION 0.2.0 LANGUAGES CXX CUDA)

option(CHORD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CHORD_WERROR "Fail on compiler warnings and register spills" ${PROJECT_IS_TOP_LEVEL})
option(CHORD_RACECHECK "Build for compute-sanitizer's racecheck, with the barriers that it needs" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT SKBUILD) # there, the program shares the library's internals, and each inline variable must exist once
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/BuildFacts.cmake)
include(cmake/Architectures.cmake)
list(TRANSFORM built_archs APPEND "a-real" OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
include(cmake/Dependencies.cmake)
include(cmake/Warnings.cmake)

add_subdirectory(src/kernels)
add_subdirectory(src/tuner)
add_subdirectory(src/cli)
include(cmake/Install.cmake)

# pip's build joins the host files. From CMake 3.31 on it would join the CUDA files too, whose local names clash.
file(GLOB_RECURSE cuda_files src/*.cu)
set_source_files_properties(${cuda_files} DIRECTORY src/kernels src/tuner PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(CHORD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
