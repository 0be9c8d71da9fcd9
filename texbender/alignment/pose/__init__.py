"""Recover the camera of a picture from an untextured mesh."""
