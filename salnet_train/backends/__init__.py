"""Implementations of the operators that dominate the run time of the networks."""
