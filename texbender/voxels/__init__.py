"""Dual grids, PBR voxels and sparse sampling, in the frame that TRELLIS.2 uses."""
