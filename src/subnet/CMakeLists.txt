nohca_layer(subnet nohca_wire)
