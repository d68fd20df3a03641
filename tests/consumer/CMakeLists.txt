# A project of its own, built against an installed chord.
cmake_minimum_required(VERSION 3.25)
project(chord_consumer LANGUAGES C CXX)

find_package(chord REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE chord::chord CUDA::cudart_static)
