"""Watching live traffic: drift, the health of each source, and the metrics."""
