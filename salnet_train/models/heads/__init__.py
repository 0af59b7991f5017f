"""Heads, which score query descriptors against class prototypes."""
