"""Steps of models that are sums of local terms."""
