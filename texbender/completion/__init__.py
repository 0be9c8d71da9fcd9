"""Colour the surface that no picture shows."""
