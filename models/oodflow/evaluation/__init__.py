"""How well a detector separates labelled sets."""
