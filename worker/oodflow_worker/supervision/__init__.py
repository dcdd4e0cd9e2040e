"""What runs in the worker's own process, which starts its children, watches them and outlives their crashes."""
