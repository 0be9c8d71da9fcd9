"""Training data: its sources, the job that builds it, and loading."""
