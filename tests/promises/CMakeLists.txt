# One folder for each release, named after its commit. docs/compatibility.md has the policy.
enable_language(C)
set(releases 4062f1a)

foreach(release IN LISTS releases)
  foreach(header released current)
    set(program chord_${release}_${header})
    add_executable(${program} ${release}/layout.c ${release}/program.c)
    target_compile_options(${program} PRIVATE -Wall -Werror)
    target_link_libraries(${program} PRIVATE chord CUDA::cudart_static)
    add_test(NAME Promises.${release}.${header}_header COMMAND ${program})
    chord_gpu_command(Promises.${release}.${header}_header_gpu $<TARGET_FILE:${program}> gpu)
  endforeach()
  target_include_directories(chord_${release}_released BEFORE PRIVATE ${release}/include)

  foreach(case options commands variables stored)
    add_test(NAME Promises.${release}.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh
      $<TARGET_FILE:chord_program> ${CMAKE_CURRENT_SOURCE_DIR}/${release} ${case})
  endforeach()
endforeach()

add_executable(chord_wide_groups wide_groups.c)
target_compile_options(chord_wide_groups PRIVATE -Wall -Werror)
target_include_directories(chord_wide_groups BEFORE PRIVATE 4062f1a/include)
target_link_libraries(chord_wide_groups PRIVATE chord CUDA::cudart_static)
chord_gpu_command(Promises.wide_groups $<TARGET_FILE:chord_wide_groups>)
