"""Settings schemas and their defaults. This package does not import torch."""
