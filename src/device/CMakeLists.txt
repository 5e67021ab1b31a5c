nohca_layer(device nohca_link nohca_control nohca_tap nohca_cm)
