"""The job that joins every stage, from a file and pictures to the file textured."""
