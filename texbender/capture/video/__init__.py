"""A video's key frames, upright and in sRGB."""
