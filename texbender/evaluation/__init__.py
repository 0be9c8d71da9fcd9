"""Metrics, the protocols that apply them, and the report."""
