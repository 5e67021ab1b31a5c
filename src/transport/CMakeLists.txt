nohca_layer(transport nohca_wire)
