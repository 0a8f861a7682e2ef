"""What the families of kernels share: random numbers, exact weights, graphs in rows."""
