include(${PROJECT_SOURCE_DIR}/cmake/WgmmaWidths.cmake)
chord_write_wgmma_widths(${CMAKE_CURRENT_BINARY_DIR}/wgmma_widths.inc)

add_library(chord_device_headers INTERFACE)
target_include_directories(chord_device_headers INTERFACE . include ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(chord_device_headers INTERFACE $<$<BOOL:${CHORD_RACECHECK}>:CHORD_RACECHECK>)
target_link_libraries(chord_device_headers INTERFACE chord_warnings)

# The names of the formats in formats/formats.hpp.
set(format_names int4 mxfp4 nvfp4 mxfp4-fp8 int4-g128 int4-zeros int4-zeros-g128
  int4-fp16 int4-g128-fp16 int4-zeros-fp16 int4-zeros-g128-fp16)

# The kernel sets. INT4's plain one is always built, and each other is named after its format.
set(CHORD_GENERAL_KERNELS all CACHE STRING "Formats that get the kernels with biases and every activation")
list(TRANSFORM CHORD_GENERAL_KERNELS REPLACE "^all$" "${format_names}" OUTPUT_VARIABLE general_formats)
list(REMOVE_DUPLICATES general_formats)
set(general_formats ${general_formats} PARENT_SCOPE)
set(kernel_sets plain ${general_formats})
set(set_rows "KernelSet{0, false},\n")
foreach(name IN LISTS general_formats)
  if(NOT name IN_LIST format_names)
    message(FATAL_ERROR "CHORD_GENERAL_KERNELS has '${name}', which is not 'all' or one of ${format_names}")
  endif()
  string(APPEND set_rows "KernelSet{format_named(\"${name}\"), true},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_sets.inc CONTENT "${set_rows}")

file(GLOB table_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tables/generated/sm*.hpp)
list(TRANSFORM table_headers REPLACE ".*/(sm[0-9]+.hpp)" "#include \"generated/\\1\"\n" OUTPUT_VARIABLE includes)
list(TRANSFORM table_headers REPLACE ".*/sm([0-9]+).hpp" "Listed{\\1, kSm\\1}" OUTPUT_VARIABLE tables)
list(JOIN includes "" includes)
list(JOIN tables ", " tables)
file(CONFIGURE OUTPUT builtin_tables.hpp CONTENT "#include <span>\n${includes}namespace chord::generated {
using Listed = std::pair<int, std::span<const BuiltinEntry>>;
inline constexpr std::array kTables{${tables}};\n}\n")

# Everything in libchord, for the tuner and the tests to link statically.
add_library(chord_core STATIC
  api/activation.cpp api/arguments.cpp api/device.cpp api/frozen.cpp api/gemm.cpp api/gemm_launch.cpp
  api/kernel_sets.cpp api/launch_policy.cpp
  api/layer.cpp api/layer_steps.cpp api/map_rows.cpp api/pack.cpp api/quantize.cpp api/router.cpp
  api/routing_check.cpp api/support.cpp
  base/cuda_launch.cpp base/error.cpp base/read_file.cpp
  layer/choose_experts.cu layer/sum_and_add.cu packing/pack.cu rows/map_rows.cu
  resolver/builtin.cpp resolver/entry.cpp resolver/environment.cpp resolver/heuristic.cpp resolver/json_fields.cpp
  resolver/pins.cpp resolver/problem.cpp resolver/resolver.cpp resolver/schedule.cpp resolver/table.cpp)
list(JOIN CHORD_ARCHS "," built_archs)
target_compile_definitions(chord_core PRIVATE CHORD_VERSION="${PROJECT_VERSION}"
  $<$<COMPILE_LANGUAGE:CXX>:CHORD_BUILT_ARCHS=${built_archs}>) # nvcc would split it at the commas
target_include_directories(chord_core PRIVATE ${PROJECT_SOURCE_DIR}/tables)
target_link_libraries(chord_core PUBLIC
  chord_device_headers CUDA::cudart_static fmt::fmt-header-only nlohmann_json::nlohmann_json)

# Kernels that table entries time. nvcc leaves their machine code in a folder of `part`, to be hashed.
# It names a cubin after its architecture only where there are several, so the folder's name has the first.
string(REPLACE ";" "-" cubins "${CMAKE_CURRENT_BINARY_DIR}/cubins-${CHORD_ARCHS}")
function(chord_timed_kernel part name source architectures)
  set(target chord_${part}_${name})
  string(REGEX MATCH "[0-9]+a" first "${architectures}")
  set(folder ${cubins}/${part}/${name}_${first})
  file(MAKE_DIRECTORY ${folder})
  add_library(${target} OBJECT ${source})
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  target_compile_options(${target} PRIVATE --save-temps --keep-dir=${folder})
  target_link_libraries(${target} PRIVATE chord_device_headers)
  target_sources(chord_core PRIVATE $<TARGET_OBJECTS:${target}>)
  set(timed_folders ${timed_folders} ${folder} PARENT_SCOPE)
  set(timed_targets ${timed_targets} ${target} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

chord_timed_kernel(layer sort layer/sort_routes.cu "${CMAKE_CUDA_ARCHITECTURES}")
chord_timed_kernel(bf16 sum layer/sum_routes.cu "${CMAKE_CUDA_ARCHITECTURES}")
chord_timed_kernel(fp16 sum layer/sum_routes.cu "${CMAKE_CUDA_ARCHITECTURES}")
chord_timed_kernel(fp8 quantize rows/quantize_rows.cu "${CMAKE_CUDA_ARCHITECTURES}")
target_compile_definitions(chord_bf16_sum PRIVATE CHORD_ROWS=kBf16)
target_compile_definitions(chord_fp16_sum PRIVATE CHORD_ROWS=kFp16)

# One translation unit for each kernel set, and each entry of kVariants that is_compiled() for it.
set(wgmma_variants 0 1 2 3)
foreach(kernel_set IN LISTS kernel_sets)
  list(FIND kernel_sets ${kernel_set} index)
  if(kernel_set MATCHES "fp8")
    set(mma_variants "")
  elseif(kernel_set MATCHES "^(plain|int4)$")
    set(mma_variants 4 5 6)
  else()
    set(mma_variants 4 5)
  endif()
  foreach(variant IN LISTS wgmma_variants mma_variants)
    set(architectures ${CMAKE_CUDA_ARCHITECTURES})
    if(variant IN_LIST wgmma_variants)
      set(architectures ${wgmma_architectures})
    endif()
    chord_timed_kernel(${kernel_set} ${variant} gemm/instance.cu "${architectures}")
    target_compile_definitions(chord_${kernel_set}_${variant} PRIVATE CHORD_SET=${index} CHORD_VARIANT=${variant})
  endforeach()
endforeach()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(chord SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
add_library(chord::chord ALIAS chord)
target_link_libraries(chord PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,chord_core>)
target_link_options(chord PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
target_include_directories(chord INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(chord PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

set(hash_script ${PROJECT_SOURCE_DIR}/cmake/KernelHash.cmake)
add_custom_command(OUTPUT machine_code.inc
  COMMAND ${CMAKE_COMMAND} "-DFOLDERS=${timed_folders}" -DOUTPUT=machine_code.inc -P ${hash_script}
  DEPENDS ${timed_targets} ${hash_script}
  VERBATIM)
add_custom_target(chord_kernel_hash DEPENDS machine_code.inc)
