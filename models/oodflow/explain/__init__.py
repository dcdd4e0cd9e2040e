"""What is made of a score afterwards: boxes, reasons and pictures."""
