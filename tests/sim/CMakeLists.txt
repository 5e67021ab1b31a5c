# The simulated world, and the game that the explorer and the random simulator play in it.
add_library(sim STATIC sim.c host.c tcp.c programs.c checks.c model.c moves.c fingerprint.c inert.c)
target_include_directories(sim PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sim PUBLIC nohca_cm)

add_executable(explore explore.c searches.c arena.c)
target_link_libraries(explore sim)

add_executable(simulate simulate.c)
target_link_libraries(simulate sim)

add_library(ladder STATIC ladder.c service_user.c)
target_link_libraries(ladder PUBLIC sim PkgConfig::CMOCKA)
file(GLOB tests CONFIGURE_DEPENDS *_test.c)
foreach(test ${tests})
	string(REGEX REPLACE ".*/(.*)_test.c" "\\1" name ${test})
	add_executable(sim_${name} ${test})
	target_link_libraries(sim_${name} ladder)
	add_test(NAME sim.${name} COMMAND sim_${name})
endforeach()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME sim.replay COMMAND ${here}/replay.sh $<TARGET_FILE:simulate>)

add_executable(draw_tables draw_tables.c draw_iwarp.c)
target_include_directories(draw_tables PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(draw_tables nohca_cm)
add_test(NAME sim.docs COMMAND ${here}/check_docs.sh tables $<TARGET_FILE:draw_tables>)
add_custom_target(connection_docs ${here}/check_docs.sh tables $<TARGET_FILE:draw_tables> --update)

if(NOHCA_SANITIZE)
	# Sanitizers make the explorer several times slower, so it gets fewer faults.
	add_test(NAME sim.random COMMAND simulate 1 3000)
	foreach(search connection loopback datagram reconnect)
		add_test(NAME sim.explore.${search} COMMAND explore ${search} 0)
	endforeach()
	add_test(NAME sim.explore.iwarp COMMAND explore iwarp)
else()
	add_test(NAME sim.random COMMAND simulate 1 20000)
	foreach(search connection unhurried loopback datagram reconnect disconnect iwarp iwarp-crowd)
		add_test(NAME sim.explore.${search}
			 COMMAND ${here}/check_docs.sh search $<TARGET_FILE:explore> ${search})
	endforeach()
	add_test(NAME sim.planted_bugs COMMAND ${here}/planted_bugs.sh)
	set_tests_properties(sim.planted_bugs PROPERTIES ENVIRONMENT CC=${CMAKE_C_COMPILER})
endif()

add_subdirectory(ipoib)
