nohca_layer(tap nohca_wire)
