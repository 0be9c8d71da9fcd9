"""Recover the light of a picture, so that it can be divided out and rendered again."""
