"""The parts of history.py. Each has `run(arguments, database_url)`, where None stands for SQLite."""
