"""Two ways from a front end to a worker: in this process, or through Redis."""
