"""Meshes and pictures in and out; glTF editing; UV unwrapping."""
