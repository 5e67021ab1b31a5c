nohca_layer(device nohca_control nohca_cm)
