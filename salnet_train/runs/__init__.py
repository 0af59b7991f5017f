"""Run directories: their file names, typed records and weights."""
