"""Process-level services: devices, threads, progress, plugins and settings."""
