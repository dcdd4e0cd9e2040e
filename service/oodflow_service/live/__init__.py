"""Scoring while the client waits: admission, batching and dispatch to the workers."""
