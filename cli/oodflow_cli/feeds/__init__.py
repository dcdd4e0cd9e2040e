"""The live sources that `oodflow watch` follows."""
