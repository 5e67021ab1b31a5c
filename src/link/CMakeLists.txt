nohca_layer(link nohca_transport nohca_wire)
