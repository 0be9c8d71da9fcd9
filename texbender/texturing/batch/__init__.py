"""Texture many meshes: list the jobs, see which are done, and run the rest in isolation."""
