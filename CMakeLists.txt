cmake_minimum_required(VERSION 3.20)
project(nohca VERSION 0.1.0 LANGUAGES C)

option(NOHCA_WERROR "Treat warnings as errors" OFF)
option(NOHCA_TESTS "Build the tests and benchmarks" ON)
set(NOHCA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# A layer may use those before it, never those after it.
foreach(folder src/base src/wire src/transport src/cm src/subnet src/ipoib src/tap src/link
	       src/control src/device src/netif src/preload src/witness src/daemon src/explain
	       src/cli examples)
	add_subdirectory(${folder})
endforeach()

include(cmake/Install.cmake)

if(NOHCA_TESTS)
	enable_testing()
	pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
	foreach(folder tests/unit tests/sim tests/fuzz tests/system tests/interop tests/install bench)
		add_subdirectory(${folder})
	endforeach()
endif()
