"""The learned saliency detectors MNL and RFCN, and the code that trains and exports them."""
