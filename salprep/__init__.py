"""Preprocessing: from images to HDF5 stores of saliency masks, foregrounds and backgrounds."""

__version__ = "0.2.0.dev0"
