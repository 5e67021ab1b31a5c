# The archive where there is one, so that the preloaded library never comes to need libdeflate.
find_library(DEFLATE_LIBRARY NAMES libdeflate.a deflate REQUIRED)
nohca_layer(wire nohca_base ${DEFLATE_LIBRARY})
