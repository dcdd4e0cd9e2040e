"""How a network is run: device, threads, precision, batches and training loops. Knows no images."""
