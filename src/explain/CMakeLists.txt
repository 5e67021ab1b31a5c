pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
nohca_layer(explain nohca_wire PkgConfig::JANSSON PkgConfig::ZLIB)
