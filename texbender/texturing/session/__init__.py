"""A mesh with its pictures and the user's corrections, which reruns only what a change affects."""
