"""Which parts of a file are the object to texture, and which only serve it: floors, colliders, cases, outlines."""
