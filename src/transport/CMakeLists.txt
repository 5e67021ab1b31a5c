nohca_layer(transport nohca_base)
