"""What only the detectors of formats 1 and 2 need. They are converted on load, and no new detector passes through."""

PREFIX = "legacy-"
"""Starts the type of each part of a network that lies here."""
