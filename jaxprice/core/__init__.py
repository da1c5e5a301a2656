"""What every other package builds on: errors, input checks, components, the log, shared numerics."""
