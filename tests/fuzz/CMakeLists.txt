# With NOHCA_SANITIZE=...,fuzzer-no-link the targets are libFuzzer's. Otherwise each is a test that
# replays its seeds and the files in findings/NAME.
set(tests ${PROJECT_SOURCE_DIR}/tests)
include_directories(${PROJECT_SOURCE_DIR}/src ${tests})
add_compile_definitions(CAPTURES="${tests}/captures")

add_library(fuzz_support STATIC support.c victim.c ${tests}/unit/transport/wire.c
	    ${tests}/unit/transport/pipe.c)
add_library(fuzz_replay OBJECT replay.c)
add_library(fuzz_libfuzzer OBJECT libfuzzer.c)
add_custom_target(fuzz_targets)

function(fuzz_target name)
	cmake_parse_arguments(PARSE_ARGV 1 its "" "" "SOURCES;LIBRARIES;WRAPS")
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
		add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${findings})
	endif()
endfunction()

fuzz_target(frame LIBRARIES nohca_wire pcap)
fuzz_target(packet LIBRARIES nohca_link)
fuzz_target(ring LIBRARIES nohca_link WRAPS hca_receive)
fuzz_target(unreliable LIBRARIES nohca_transport)
fuzz_target(stream LIBRARIES nohca_transport)
fuzz_target(cm LIBRARIES ladder)
fuzz_target(mad SOURCES ${tests}/unit/subnet/rig.c LIBRARIES nohca_subnet)
fuzz_target(ipoib LIBRARIES ipoib_world WRAPS stack_take)
fuzz_target(capture SOURCES ${tests}/unit/explain/tape.c LIBRARIES nohca_explain pcap)
fuzz_target(rule LIBRARIES nohca_tap)
# Three files of the CLI, since the whole of it would bring in nearly every layer.
set(cli ${PROJECT_SOURCE_DIR}/src/cli)
fuzz_target(like SOURCES ${cli}/like.c ${cli}/devinfo.c ${cli}/report.c
	    LIBRARIES nohca_control PkgConfig::JANSSON WRAPS die complain devinfo_read)
