"""The `FewShotModel` interface, its implementations, and their components."""
