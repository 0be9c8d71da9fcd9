"""Make several pictures of one object agree."""
