"""Signals to scores, p-values, regions, reasons and drift. Needs no torch."""
