"""Screening a data set for copies, outliers and leaks, with nothing fitted first."""
