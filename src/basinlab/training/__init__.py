"""Training ensembles of networks: optimisers, the JAX path and the lane kernel."""
