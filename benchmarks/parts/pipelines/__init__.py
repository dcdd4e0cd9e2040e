"""The parts of pipelines.py."""
