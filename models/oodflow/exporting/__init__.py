"""A whole detector as one ONNX graph, which needs neither oodflow nor torch."""
