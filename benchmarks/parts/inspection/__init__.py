"""The parts of `inspection.py`."""
