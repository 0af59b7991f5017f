"""Measuring the accuracy of a model on seeded episodes."""
