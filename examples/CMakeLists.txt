# Ordinary RDMA programs: they use the system's libraries and know nothing of nohca.
pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

foreach(program transfer_client transfer_server echo_client echo_server echo_server_mended early_reuse
	failover)
	add_executable(${program} ${program}.c)
	target_link_libraries(${program} PkgConfig::RDMA Threads::Threads)
endforeach()
configure_file(echo_test bin/echo_test COPYONLY)
