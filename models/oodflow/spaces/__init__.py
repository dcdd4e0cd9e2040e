"""Feature spaces. Each turns frames into features, models their density, and reports signals."""
