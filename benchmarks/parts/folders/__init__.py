"""The parts of benchmarks/folders.py."""
