"""Features to one number, and perhaps a map."""
