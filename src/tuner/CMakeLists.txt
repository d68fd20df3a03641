add_library(chord_tuner STATIC
  bench/bench.cpp bench/layer_bench.cpp bench/peer.cpp bench/plot.cpp bench/printers.cpp bench/rounds.cpp
  block/operands.cpp block/race.cpp block/reference.cpp
  gpu/buffer.cpp gpu/checks.cpp gpu/cublas.cpp gpu/cublas_rate.cpp gpu/device_plan.cpp gpu/floor.cpp gpu/gemm_rig.cpp
  gpu/gpu_backend.cpp gpu/graph.cpp gpu/layer_operands.cpp gpu/layer_rig.cpp gpu/nvml.cpp gpu/operands.cpp gpu/sm_hold.cpp
  gpu/timer.cpp gpu/weights.cpp gpu/fill.cu gpu/read.cu gpu/reference.cu
  model/activation.cpp model/config.cpp model/expert_groups.cpp model/expert_names.cpp model/format.cpp
  model/shapes.cpp
  profile/activation_text.cpp profile/bench_case.cpp profile/profile.cpp profile/yaml_map.cpp
  qualify/passes.cpp qualify/report.cpp qualify/verdict.cpp
  reference/reference.cpp
  results/coverage.cpp results/sweep_result.cpp
  search/journal.cpp search/probing.cpp search/progress.cpp search/space.cpp search/sweep.cpp search/tasks.cpp
  search/tune.cpp
  tables/blocks.cpp tables/diff.cpp tables/explain.cpp tables/files.cpp tables/header.cpp tables/measurements.cpp
  tables/replay.cpp tables/select.cpp tables/shards.cpp tables/store.cpp tables/update.cpp
  trace/axes.cpp trace/json_array.cpp trace/npy.cpp trace/token_lines.cpp trace/trace.cpp trace/warm_up.cpp
  verify/kernel_checks.cpp verify/table_checks.cpp
  worker/channel.cpp worker/child.cpp worker/worker.cpp
  workload/plan.cpp workload/routing.cpp)
target_include_directories(chord_tuner PUBLIC . ${PROJECT_SOURCE_DIR}/src/cublas)
# Only the reference spends its time on the CPU. The rest, and what links it, is quicker to build like this.
target_compile_options(chord_tuner PUBLIC $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)
set_source_files_properties(reference/reference.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
target_link_libraries(chord_tuner PUBLIC chord_core PRIVATE chord_yaml Eigen3::Eigen ${CMAKE_DL_LIBS})

# Only this file waits for the kernels.
add_library(chord_code_hash OBJECT results/code_hash.cpp)
target_include_directories(chord_code_hash PRIVATE .)
target_link_libraries(chord_code_hash PRIVATE chord_core)
add_dependencies(chord_code_hash chord_kernel_hash)
target_sources(chord_tuner PRIVATE $<TARGET_OBJECTS:chord_code_hash>)
