"""Finding the images in an uploaded file, in a process that may crash or run out of memory without harm."""
