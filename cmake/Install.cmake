function(chord_install_data share)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/peers ${PROJECT_SOURCE_DIR}/tables
    DESTINATION ${share}/chord PATTERN ".*" EXCLUDE PATTERN __pycache__ EXCLUDE
    PATTERN journal EXCLUDE PATTERN shards EXCLUDE)
endfunction()

# A wheel holds the Python module and the program, which share one library.
if(SKBUILD)
  add_subdirectory(src/python)
  return()
endif()

include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/chord)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/chordConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS chord EXPORT chord)
install(TARGETS chord_program)
install(DIRECTORY src/kernels/include/ TYPE INCLUDE)
install(EXPORT chord NAMESPACE chord:: FILE chordConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/chordConfigVersion.cmake DESTINATION ${package_dir})
chord_install_data(${CMAKE_INSTALL_DATADIR})
