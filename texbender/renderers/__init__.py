"""Cameras, visibility back ends, lighting and shading."""
