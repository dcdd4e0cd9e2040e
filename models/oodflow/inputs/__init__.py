"""Images on their way in: sources, file formats, and the frames that a detector sees."""
