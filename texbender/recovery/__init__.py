"""What a picture says about a mesh: its matte, camera, warp, light and finish."""
