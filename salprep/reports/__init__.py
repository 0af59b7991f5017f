"""Statistics and figures of saliency maps."""
