"""Find each frame's mask and camera, and say how far to believe them."""
