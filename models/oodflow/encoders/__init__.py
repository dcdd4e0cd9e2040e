"""Frames to whole-image and patch features. Knows no statistics."""
