"""Moved to texbender.jobs.tables."""

from texbender.jobs.tables import read_table, write_table  # noqa: F401
