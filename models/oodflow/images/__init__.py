"""Decoding images, and reading them from folders, archives and arrays."""
