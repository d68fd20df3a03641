include(GoogleTest)

function(chord_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>) # quicker to build
  target_link_libraries(${name} PRIVATE chord_tuner GTest::gmock_main)
endfunction()

chord_test_program(chord_gpu_tests
  gpu/arguments_test.cpp gpu/harness.cpp gpu/helpers.cu gpu/large_test.cpp gpu/packing_test.cpp
  gpu/routing_test.cpp gpu/streams_test.cpp gpu/tiles_test.cpp gpu/tuner_test.cpp)
gtest_discover_tests(chord_gpu_tests NO_PRETTY_VALUES PROPERTIES LABELS gpu RESOURCE_LOCK gpu TIMEOUT 300)
