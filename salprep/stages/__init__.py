"""The preprocessing stages, with one module for each workflow rule."""
