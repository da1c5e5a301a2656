"""Many replications of any policy, JAX or Python, and their results."""
