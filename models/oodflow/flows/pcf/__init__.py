"""Principal component flows: invertible networks whose contours meet at right angles. docs/pcf.md has the maths."""
