include(${PROJECT_SOURCE_DIR}/cmake/WgmmaWidths.cmake)
chord_write_wgmma_widths(${CMAKE_CURRENT_BINARY_DIR}/wgmma_widths.inc)

add_library(chord_device_headers INTERFACE)
target_include_directories(chord_device_headers INTERFACE . include ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(chord_device_headers INTERFACE $<$<BOOL:${CHORD_RACECHECK}>:CHORD_RACECHECK>)
target_link_libraries(chord_device_headers INTERFACE chord_warnings)

# Everything in libchord, for the tuner and the tests to link statically.
add_library(chord_core STATIC
  api/arguments.cpp api/device.cpp api/error.cpp api/gemm.cpp api/kernel_launch.cpp api/launch.cpp
  api/layer.cpp api/layer_steps.cpp api/map_rows.cpp api/pack.cpp api/routing_check.cpp
  layer/sort_routes.cu layer/sum_routes.cu packing/pack.cu rows/map_rows.cu
  resolver/builtin.cpp resolver/entry.cpp resolver/environment.cpp resolver/heuristic.cpp
  resolver/json_fields.cpp resolver/pins.cpp resolver/resolver.cpp resolver/schedule.cpp resolver/table.cpp)
list(JOIN CHORD_ARCHS "," built_archs)
set_source_files_properties(api/device.cpp PROPERTIES COMPILE_DEFINITIONS CHORD_BUILT_ARCHS=${built_archs})
set_source_files_properties(api/error.cpp PROPERTIES COMPILE_DEFINITIONS CHORD_VERSION="${PROJECT_VERSION}")
target_include_directories(chord_core PRIVATE ${PROJECT_SOURCE_DIR}/tables)
target_link_libraries(chord_core PUBLIC
  chord_device_headers CUDA::cudart_static fmt::fmt-header-only nlohmann_json::nlohmann_json)

# One translation unit for each entry of kVariants in gemm/variants.hpp.
set(wgmma_variants 0 1 2 3)
set(mma_variants 4 5 6)
foreach(index IN LISTS wgmma_variants mma_variants)
  add_library(chord_variant_${index} OBJECT gemm/instance.cu)
  target_compile_definitions(chord_variant_${index} PRIVATE CHORD_VARIANT=${index})
  target_link_libraries(chord_variant_${index} PRIVATE chord_device_headers)
  if(index IN_LIST wgmma_variants)
    set_target_properties(chord_variant_${index} PROPERTIES CUDA_ARCHITECTURES 90a-real)
  endif()
  target_sources(chord_core PRIVATE $<TARGET_OBJECTS:chord_variant_${index}>)
endforeach()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(chord SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
add_library(chord::chord ALIAS chord)
target_link_libraries(chord PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,chord_core>)
target_link_options(chord PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
target_include_directories(chord INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(chord PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

file(GLOB kernel_sources CONFIGURE_DEPENDS
  epilogue/* gemm/* loaders/* math/* ptx/* routing/* scheduler/* packing/layout.hpp)
set(hash_script ${PROJECT_SOURCE_DIR}/cmake/KernelHash.cmake)
add_custom_command(OUTPUT kernel_hash.hpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${kernel_sources}" -DOUTPUT=kernel_hash.hpp -P ${hash_script}
  DEPENDS ${kernel_sources} ${hash_script}
  VERBATIM)
add_custom_target(chord_kernel_hash DEPENDS kernel_hash.hpp)
