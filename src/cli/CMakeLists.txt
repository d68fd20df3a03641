add_executable(chord_program
  bench.cpp block.cpp deployment.cpp diff.cpp explain.cpp generate.cpp locations.cpp main.cpp merge.cpp
  peers.cpp qualify.cpp tune.cpp verify.cpp)
target_link_libraries(chord_program PRIVATE chord_tuner CLI11::CLI11)
file(RELATIVE_PATH data_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/chord)
target_compile_definitions(chord_program PRIVATE CHORD_DATA_FROM_BIN="${data_from_bin}")
# The run path finds cuBLAS, which the program opens to measure the floor.
set_target_properties(chord_program PROPERTIES
  OUTPUT_NAME chord
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR}
  INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
