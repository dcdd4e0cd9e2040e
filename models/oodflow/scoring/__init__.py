"""The scoring network, its fusion and p-values, and the executor that runs it."""
