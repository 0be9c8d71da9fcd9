"""Make several pictures of one object agree on its print: the pattern on its surface, without the shading."""
