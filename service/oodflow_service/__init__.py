"""The HTTP front end. It holds no model and never loads torch."""
