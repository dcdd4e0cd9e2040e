"""What every request passes through: its id and log line, the API key, and a check of its parameters."""
