add_library(nohca_witness SHARED witness.c)
target_include_directories(nohca_witness PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nohca_witness PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# It is also preloaded into programs that have no sanitizer's runtime.
target_compile_options(nohca_witness PRIVATE -fno-sanitize=all)
target_link_options(nohca_witness PRIVATE -fno-sanitize=all)
set_target_properties(nohca_witness PROPERTIES OUTPUT_NAME witness
		      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nohca)
