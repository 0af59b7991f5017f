"""Training infrastructure that the detectors and the few-shot models share."""
