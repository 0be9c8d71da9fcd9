"""Readers for each mesh format. All give a glTF document."""
