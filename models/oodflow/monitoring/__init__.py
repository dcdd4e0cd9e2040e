"""What a series of results shows: drift and camera events."""
