"""What the routes show of jobs: their state, and pages of a batch's results."""
