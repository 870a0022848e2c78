"""Model x data -> predictions: streamed, cached, and on a cluster."""
