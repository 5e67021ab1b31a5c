nohca_layer(cm nohca_wire)
