# Asks the C++ headers for the lists of formats, variants and architectures, so that each stands once.
set(kernels ${PROJECT_SOURCE_DIR}/src/kernels)
file(GLOB fact_files ${kernels}/build_facts.cpp ${kernels}/base/architectures.hpp ${kernels}/formats/*.hpp
  ${kernels}/device/pipeline/variants.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fact_files})
try_run(facts_status facts_compiled SOURCES ${kernels}/build_facts.cpp NO_CACHE
  CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${kernels};${kernels}/include"
  COMPILE_OUTPUT_VARIABLE facts_log RUN_OUTPUT_VARIABLE facts)
if(NOT facts_compiled OR NOT facts_status EQUAL 0)
  message(FATAL_ERROR "Could not build and run src/kernels/build_facts.cpp:\n${facts_log}")
endif()
cmake_language(EVAL CODE "${facts}")
