nohca_layer(link nohca_transport)
