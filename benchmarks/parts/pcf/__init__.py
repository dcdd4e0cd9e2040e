"""The parts of `pcf.py`."""
