"""The history: a database of what was decided, which outlasts restarts and versions."""
