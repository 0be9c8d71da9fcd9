"""Many pieces of work: workers, isolation, tables, what is done, and what may be replaced."""
