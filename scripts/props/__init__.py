"""Objects and scenes of our own making, for the bundled example and the README's pictures."""
