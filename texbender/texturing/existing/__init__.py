"""`--existing match` and `keep`: start from the texture that the mesh has."""
