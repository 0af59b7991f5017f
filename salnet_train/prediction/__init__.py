"""Labelling photos from a few examples of each class, and ONNX export."""
