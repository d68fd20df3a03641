# Link chord_warnings into every target of the project.
add_library(chord_warnings INTERFACE)
target_compile_options(chord_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")

if(CHORD_WERROR)
  target_compile_options(chord_warnings INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()

# Serialised WGMMAs are much slower, so they fail every build but racecheck's, which has some.
if(NOT CHORD_RACECHECK)
  set(CMAKE_CUDA_COMPILER_LAUNCHER sh ${CMAKE_CURRENT_LIST_DIR}/strict-nvcc.sh ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()
