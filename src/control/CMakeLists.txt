nohca_layer(control nohca_base)
