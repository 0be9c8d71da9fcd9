"""Bend a picture onto a mesh that is only similar to the object in it."""
