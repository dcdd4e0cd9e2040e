"""File formats: still images, TIFF, DICOM, video and vectors."""
