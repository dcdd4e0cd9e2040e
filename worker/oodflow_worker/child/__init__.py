"""What runs inside a child process, which alone decodes images and loads torch."""
