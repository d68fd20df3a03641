include(${PROJECT_SOURCE_DIR}/cmake/WgmmaWidths.cmake)
chord_write_wgmma_widths(${CMAKE_CURRENT_BINARY_DIR}/wgmma_widths.inc)

add_library(chord_device_headers INTERFACE)
target_include_directories(chord_device_headers INTERFACE . include ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(chord_device_headers INTERFACE $<$<BOOL:${CHORD_RACECHECK}>:CHORD_RACECHECK>)
target_link_libraries(chord_device_headers INTERFACE chord_warnings)

# The kernel sets. INT4's plain one is always built, and each other is named after its format.
set(CHORD_GENERAL_KERNELS all CACHE STRING "Formats that get the kernels with biases and every activation")
list(TRANSFORM CHORD_GENERAL_KERNELS REPLACE "^all$" "${chord_formats}" OUTPUT_VARIABLE general_formats)
list(REMOVE_DUPLICATES general_formats)
set(general_formats ${general_formats} PARENT_SCOPE)
set(kernel_sets plain ${general_formats})
set(set_rows "KernelSet{0, false},\n")
foreach(name IN LISTS general_formats)
  if(NOT name IN_LIST chord_formats)
    message(FATAL_ERROR "CHORD_GENERAL_KERNELS has '${name}', which is not 'all' or one of ${chord_formats}")
  endif()
  string(APPEND set_rows "KernelSet{format_named(\"${name}\"), true},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_sets.inc CONTENT "${set_rows}")

file(GLOB table_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tables/generated/sm*.hpp)
list(TRANSFORM table_headers REPLACE ".*/(sm[0-9]+.hpp)" "#include \"generated/\\1\"\n" OUTPUT_VARIABLE includes)
list(TRANSFORM table_headers REPLACE ".*/sm([0-9]+).hpp" "Listed{\\1, kSm\\1, kBlocks<\\1>}" OUTPUT_VARIABLE tables)
list(JOIN includes "" includes)
list(JOIN tables ", " tables)
file(CONFIGURE OUTPUT builtin_tables.hpp CONTENT "#include <span>\n#include \"resolver/block_resolver.hpp\"\n${includes}namespace chord::generated {
using Listed = std::tuple<int, std::span<const BuiltinEntry>, std::span<const BuiltinBlock>>;
inline constexpr std::array kTables{${tables}};\n}\n")

# Everything in libchord, with its internals, for the tuner and the tests. A wheel shares it between the Python module
# and the program, and so holds the kernels once.
set(core_kind STATIC)
if(SKBUILD)
  set(core_kind SHARED)
endif()
add_library(chord_core ${core_kind}
  api/adapter.cpp api/block.cpp api/buffers.cpp api/gemm.cpp api/layer.cpp api/layer_checks.cpp api/map_rows.cpp
  api/pack.cpp api/quantize.cpp api/queries.cpp api/router.cpp api/routing_check.cpp
  base/cuda_launch.cpp base/error.cpp base/read_file.cpp
  device/layer/adapt.cu device/layer/choose_experts.cu device/layer/sum_and_add.cu device/packing/pack.cu
  device/rows/map_rows.cu
  launch/block_launch.cpp launch/block_plan.cpp launch/device.cpp launch/gemm_launch.cpp launch/launch_policy.cpp
  launch/layer_steps.cpp launch/loading.cpp
  resolver/block_resolver.cpp resolver/builtin.cpp resolver/entry.cpp resolver/environment.cpp resolver/heuristic.cpp
  resolver/json_fields.cpp resolver/overlay.cpp resolver/pins.cpp resolver/problem.cpp resolver/resolver.cpp
  resolver/schedule.cpp resolver/table.cpp
  served/activation.cpp served/kernel_sets.cpp served/models.cpp served/shapes.cpp)
list(JOIN built_archs "," arch_list)
file(CONFIGURE OUTPUT built_archs.inc CONTENT "${arch_list}\n")
target_compile_definitions(chord_core PRIVATE CHORD_VERSION="${PROJECT_VERSION}")
target_include_directories(chord_core PRIVATE ${PROJECT_SOURCE_DIR}/tables)
target_link_libraries(chord_core PUBLIC
  chord_device_headers CUDA::cudart_static fmt::fmt-header-only nlohmann_json::nlohmann_json)

# Kernels that table entries time. nvcc leaves their machine code in a folder of `part`, to be hashed.
# It names a cubin after its architecture only where there are several, so the folder's name has the first.
string(REPLACE ";" "-" cubins "${CMAKE_CURRENT_BINARY_DIR}/cubins-${built_archs}")
function(chord_timed_kernel part name source archs)
  set(target chord_${part}_${name})
  list(TRANSFORM archs APPEND "a-real" OUTPUT_VARIABLE architectures)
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

chord_timed_kernel(block all device/block/instances.cu "${built_archs}")
chord_timed_kernel(layer sort device/layer/sort_routes.cu "${built_archs}")
chord_timed_kernel(bf16 sum device/layer/sum_routes.cu "${built_archs}")
chord_timed_kernel(fp16 sum device/layer/sum_routes.cu "${built_archs}")
chord_timed_kernel(fp8 quantize device/rows/quantize_rows.cu "${built_archs}")
chord_timed_kernel(reordered quantize device/rows/quantize_rows.cu "${built_archs}")
target_compile_definitions(chord_fp8_quantize PRIVATE CHORD_REORDERS=false)
target_compile_definitions(chord_reordered_quantize PRIVATE CHORD_REORDERS=true)
target_compile_definitions(chord_bf16_sum PRIVATE CHORD_ROWS=kBf16)
target_compile_definitions(chord_fp16_sum PRIVATE CHORD_ROWS=kFp16)

function(chord_gemm_kernels kernel_set variants archs)
  list(FIND kernel_sets ${kernel_set} index)
  string(REGEX REPLACE "([0-9]+);?" "template const void* chord::kernel_entry<${index}, \\1>();\n" lines "${variants}")
  string(REPLACE ";" "" name "${variants}")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/instances/${kernel_set}_${name}.cu)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"device/gemm/instance.cuh\"\n${lines}")
  chord_timed_kernel(${kernel_set} ${name} ${source} "${archs}")
  return(PROPAGATE timed_folders timed_targets)
endfunction()

# Each file costs two seconds of parsing, so a family's general variants share one. The plain ones may be all that a
# build has, so they are spread over the cores.
set(mma_archs ${built_archs})
set(wgmma_archs ${built_archs})
list(JOIN chord_wgmma_archs "|" with_wgmma)
list(FILTER wgmma_archs INCLUDE REGEX "^(${with_wgmma})$")
foreach(family wgmma mma)
  if(NOT ${family}_archs)
    continue()
  endif()
  foreach(variant IN LISTS chord_${family}_variants_int4)
    chord_gemm_kernels(plain ${variant} "${${family}_archs}")
  endforeach()
  foreach(format IN LISTS general_formats)
    if(DEFINED chord_${family}_variants_${format})
      chord_gemm_kernels(${format} "${chord_${family}_variants_${format}}" "${${family}_archs}")
    endif()
  endforeach()
endforeach()

if(SKBUILD)
  target_link_options(chord_core PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/core_exports.map")
else()
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(chord SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  add_library(chord::chord ALIAS chord)
  target_link_libraries(chord PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,chord_core>)
  target_link_options(chord PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
  target_include_directories(chord INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(chord PROPERTIES SOVERSION 1) # raise it when a call or a field goes
endif()

set(hash_script ${PROJECT_SOURCE_DIR}/cmake/KernelHash.cmake)
add_custom_command(OUTPUT machine_code.inc
  COMMAND ${CMAKE_COMMAND} "-DFOLDERS=${timed_folders}" -DOUTPUT=machine_code.inc -P ${hash_script}
  DEPENDS ${timed_targets} ${hash_script}
  VERBATIM)
add_custom_target(chord_kernel_hash DEPENDS machine_code.inc)
