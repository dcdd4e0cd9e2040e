"""The measurements of the flow-matching paper."""
