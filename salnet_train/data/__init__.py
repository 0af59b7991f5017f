"""Reading stores, sampling episodes and augmenting images."""
