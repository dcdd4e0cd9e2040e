"""Task messages, queues, stored jobs, and the worker that runs tasks. Only `child` loads torch."""
