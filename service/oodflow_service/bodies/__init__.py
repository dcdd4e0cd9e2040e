"""Reading request bodies: uploaded files, and the tensors of the Open Inference Protocol."""
