"""From raw signals to scores, p-values, reasons and drift. Needs no torch."""
