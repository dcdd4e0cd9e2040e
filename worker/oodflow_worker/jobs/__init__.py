"""Batch and fit jobs. The store holds their whole state; a queue only dispatches them."""
