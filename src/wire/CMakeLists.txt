nohca_layer(wire nohca_base)
