"""Densities of feature vectors, by conditional flow matching."""
