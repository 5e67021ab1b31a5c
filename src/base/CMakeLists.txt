nohca_layer(base Threads::Threads)
