"""Reviewing predicted labels: the gallery, corrections, sorted copies and accuracy."""
