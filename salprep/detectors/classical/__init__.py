"""Classical saliency detectors, which need no training and work on a graph of superpixels."""
