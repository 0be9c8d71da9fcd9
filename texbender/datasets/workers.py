"""Moved to texbender.jobs.workers."""

from texbender.jobs.workers import Workers, default_count  # noqa: F401
