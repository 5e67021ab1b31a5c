nohca_layer(ipoib nohca_cm)
