"""Few-shot models, and their training and evaluation on the stores that `salprep` writes."""
