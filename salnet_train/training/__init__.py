"""Pre-training and episodic training."""
