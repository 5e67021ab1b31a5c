add_executable(floor floor.c)
target_include_directories(floor PRIVATE ${PROJECT_SOURCE_DIR}/src)
