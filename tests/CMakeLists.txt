include(GoogleTest)

function(chord_test_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE chord_tuner GTest::gmock_main)
endfunction()

add_library(chord_test_kernels OBJECT gpu/helpers.cu)
target_link_libraries(chord_test_kernels PRIVATE chord_warnings)

add_library(chord_test_on_host OBJECT support/on_host.cu)
target_include_directories(chord_test_on_host PRIVATE ${PROJECT_SOURCE_DIR}/src/tuner)
target_link_libraries(chord_test_on_host PRIVATE chord_device_headers)

chord_test_program(chord_gpu_tests
  gpu/arguments_test.cpp gpu/bench_test.cpp gpu/block_test.cpp gpu/general_test.cpp gpu/harness.cpp gpu/large_test.cpp
  gpu/layer_test.cpp gpu/packing_test.cpp gpu/routing_test.cpp gpu/rows_test.cpp gpu/streams_test.cpp gpu/tiles_test.cpp
  gpu/tuner_test.cpp $<TARGET_OBJECTS:chord_test_kernels> $<TARGET_OBJECTS:chord_test_on_host>)
chord_test_program(chord_faulty_worker gpu/faulty_worker.cpp $<TARGET_OBJECTS:chord_test_kernels>)
add_dependencies(chord_gpu_tests chord_faulty_worker)
gtest_discover_tests(chord_gpu_tests NO_PRETTY_VALUES PROPERTIES LABELS gpu RESOURCE_LOCK gpu TIMEOUT 300)
set(format_suites Arguments.* Benchmarks.* Blocks.* Checks.* Layer* *Routes.* Streams.* Tiles.* Large.*OfAnyFormat*
  *.LargeWeights Packing.CodesAndWords*)
list(JOIN format_suites : format_suites)
foreach(format IN LISTS general_formats)
  gtest_discover_tests(chord_gpu_tests TEST_PREFIX ${format}. NO_PRETTY_VALUES
    TEST_FILTER ${format_suites}
    PROPERTIES LABELS gpu RESOURCE_LOCK gpu TIMEOUT 300 ENVIRONMENT CHORD_TEST_KERNELS=${format})
endforeach()

# Other cards' limits, on whichever GPU has as much.
foreach(card sm120:48 sm90:78)
  string(REPLACE ":" "_" prefix ${card})
  gtest_discover_tests(chord_gpu_tests TEST_PREFIX as_${prefix}. NO_PRETTY_VALUES
    PROPERTIES LABELS gpu RESOURCE_LOCK gpu TIMEOUT 300 ENVIRONMENT CHORD_SIMULATE=${card})
endforeach()

chord_test_program(chord_unit_tests
  unit/arguments_test.cpp unit/bench_test.cpp unit/block_test.cpp unit/cards_test.cpp unit/diff_test.cpp
  unit/formats_test.cpp unit/fp8_test.cpp unit/journal_test.cpp unit/qualify_test.cpp
  unit/layout_test.cpp unit/model_config_test.cpp unit/never_slower_test.cpp unit/profile_test.cpp unit/resolver_test.cpp
  unit/shards_test.cpp unit/stored_test.cpp unit/structs_test.cpp unit/tables_test.cpp unit/trace_test.cpp unit/tuner_test.cpp
  unit/workload_test.cpp support/host_weights.cpp $<TARGET_OBJECTS:chord_test_on_host>)
chord_test_program(chord_fake_worker support/fake_worker.cpp)
target_compile_definitions(chord_unit_tests PRIVATE
  CHORD_SOURCE_DIR="${PROJECT_SOURCE_DIR}" CHORD_FAKE_WORKER="$<TARGET_FILE:chord_fake_worker>")
add_dependencies(chord_unit_tests chord_fake_worker)
gtest_discover_tests(chord_unit_tests)

foreach(case usage dry_run model formats no_gpu no_peer replay estimate explain merge routing generate odd_names
    lone_table stray_file bad_profiles odd_values odd_files axes)
  add_test(NAME CommandLine.${case}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh $<TARGET_FILE:chord_program> ${PROJECT_SOURCE_DIR} ${case})
endforeach()

function(chord_gpu_command name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/needs_gpu.sh ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu RESOURCE_LOCK gpu SKIP_RETURN_CODE 77)
endfunction()

set(install_test ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
add_test(NAME Installed.build COMMAND ${install_test} build)
chord_gpu_command(Installed.run ${install_test} run)

foreach(case architectures code_hash circles required_gpu)
  add_test(NAME Build.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build_test.sh
    ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR} ${CMAKE_CUDA_COMPILER} ${case})
endforeach()

foreach(release 4062f1a 7751561)
  add_test(NAME Stored.${release} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stored_test.sh
    $<TARGET_FILE:chord_program> ${CMAKE_CURRENT_SOURCE_DIR}/stored/${release})
endforeach()
