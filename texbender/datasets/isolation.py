"""Moved to texbender.jobs.isolation."""

from texbender.jobs.isolation import TaskError  # noqa: F401
