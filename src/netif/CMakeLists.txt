pkg_check_modules(NETIF_MNL REQUIRED IMPORTED_TARGET GLOBAL libmnl)
nohca_layer(netif nohca_ipoib nohca_device PkgConfig::NETIF_MNL)
