"""The flow of the paper's own recipe: a large network on the straight path, and a likelihood by estimate."""
