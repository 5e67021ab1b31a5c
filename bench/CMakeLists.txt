add_executable(floor floor.c)
target_include_directories(floor PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_test(NAME bench.report COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/report_test.sh)
