"""A space is an encoder, a flow and signals. A detector reads each frame in several."""
