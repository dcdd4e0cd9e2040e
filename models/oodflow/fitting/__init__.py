"""From a user's images to a calibrated detector."""
