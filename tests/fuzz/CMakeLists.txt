# With NOHCA_SANITIZE=...,fuzzer-no-link the targets are libFuzzer's. Otherwise each is a test that
# runs its seeds, the files in findings/NAME, and as many mutants as take about 0.2 s.
set(tests ${PROJECT_SOURCE_DIR}/tests)
include_directories(${PROJECT_SOURCE_DIR}/src ${tests})
add_compile_definitions(CAPTURES="${tests}/captures")

add_library(fuzz_support STATIC support.c victim.c ${tests}/unit/transport/wire.c
	    ${tests}/unit/transport/pipe.c)
add_library(fuzz_replay OBJECT replay.c mutate.c)
add_library(fuzz_libfuzzer OBJECT libfuzzer.c lazy_tables.c)
target_link_options(fuzz_libfuzzer INTERFACE LINKER:--wrap=calloc LINKER:--wrap=free)
add_custom_target(fuzz_targets)

if(NOHCA_SANITIZE MATCHES fuzzer)
	# It compares only loop counters, and tracing that takes a third of the time on a subnet.
	set_source_files_properties(${PROJECT_SOURCE_DIR}/src/wire/layout.c TARGET_DIRECTORY nohca_wire
				    PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
endif()

function(fuzz_target name mutants)
	cmake_parse_arguments(PARSE_ARGV 2 its "" "" "SOURCES;LIBRARIES;WRAPS")
	add_executable(fuzz_${name} ${name}_fuzz.c ${its_SOURCES})
	target_link_libraries(fuzz_${name} fuzz_support ${its_LIBRARIES} PkgConfig::CMOCKA)
	add_dependencies(fuzz_targets fuzz_${name})
	list(TRANSFORM its_WRAPS PREPEND LINKER:--wrap=)
	target_link_options(fuzz_${name} PRIVATE ${its_WRAPS})
	if(NOHCA_SANITIZE MATCHES fuzzer)
		target_link_libraries(fuzz_${name} fuzz_libfuzzer -fsanitize=fuzzer)
	else()
		target_link_libraries(fuzz_${name} fuzz_replay)
		file(GLOB findings CONFIGURE_DEPENDS findings/${name}/*)
		add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${mutants} ${findings})
	endif()
endfunction()

fuzz_target(frame 20000 LIBRARIES nohca_wire pcap)
fuzz_target(packet 500 LIBRARIES nohca_link)
fuzz_target(ring 500 LIBRARIES nohca_link WRAPS hca_receive)
fuzz_target(unreliable 500 LIBRARIES nohca_transport)
fuzz_target(stream 400 LIBRARIES nohca_transport)
fuzz_target(cm 3000 LIBRARIES ladder)
fuzz_target(mad 250 SOURCES ${tests}/unit/subnet/rig.c LIBRARIES nohca_subnet)
fuzz_target(ipoib 5000 LIBRARIES ipoib_world WRAPS stack_take)
fuzz_target(capture 800 SOURCES ${tests}/unit/explain/tape.c LIBRARIES nohca_explain pcap)
fuzz_target(rule 10000 LIBRARIES nohca_tap)
# Three files of the CLI, since the whole of it would bring in nearly every layer.
set(cli ${PROJECT_SOURCE_DIR}/src/cli)
fuzz_target(like 1000 SOURCES ${cli}/like.c ${cli}/devinfo.c ${cli}/failure.c
	    LIBRARIES nohca_control PkgConfig::JANSSON WRAPS die complain devinfo_read)

# The daemon and the library's clients of it, in one thread: see machine/machine.h.
set(kernel ${PROJECT_SOURCE_DIR}/src/preload/kernel)
add_library(fuzz_machine OBJECT machine/errands.c machine/machine.c machine/no_sysfs.c
	    machine/program.c machine/sandbox.c ${tests}/unit/daemon/rig.c ${kernel}/umad.c)
target_include_directories(fuzz_machine PUBLIC .)
target_link_libraries(fuzz_machine PUBLIC nohca_daemon nohca_device)
foreach(joint control_receive control_send epoll_wait helper_start kill mmap munmap os_now_ns
	      os_random os_start_thread place_connect place_of_process pthread_atfork pthread_detach
	      sem_wait socket)
	target_link_options(fuzz_machine INTERFACE LINKER:--wrap=${joint})
endforeach()

fuzz_target(daemon 150 LIBRARIES fuzz_machine)
fuzz_target(client 150 LIBRARIES fuzz_machine)
fuzz_target(rdma_cm 150 SOURCES ${kernel}/rdma_cm.c ${kernel}/rdma_cm_abi.c LIBRARIES fuzz_machine
	    WRAPS control_list_devices)
fuzz_target(umad 100 LIBRARIES fuzz_machine)
fuzz_target(xrc 200 LIBRARIES fuzz_machine)
fuzz_target(remote 150 LIBRARIES fuzz_machine)
