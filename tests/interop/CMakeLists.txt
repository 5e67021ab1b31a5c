# The interop tests need root and a guest kernel, so tests/interop/run runs them and ctest does not.
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

file(GLOB probes CONFIGURE_DEPENDS differential/*.c)
add_executable(differential ${probes})
target_include_directories(differential PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(differential PkgConfig::RDMA)

add_executable(hold hold.c)
target_link_libraries(hold PkgConfig::RDMA)

pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
add_executable(check_frames check_frames.c)
target_link_libraries(check_frames nohca_wire PkgConfig::PCAP)

add_test(NAME interop.compare COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/differential/compare_test.sh)
