"""Which parts of a file are the object to texture, and which only serve it: floors, colliders, cases, outlines.

- A floor is a level plane under the object, with Y or Z up, that is 2.5 times as wide as the object is large, or see-
  through like a shadow catcher, or named floor, ground or shadow.
- A glass case is closed, lets most light through by alpha or transmission, and lies around everything else.
- An outline is a plain, inside-out shell just over the object, in a material of its own.

The file's own evidence is tried first. Up to five other guesses are tried only if it fits the pictures poorly, or if
a doubtful part rests on an automatic mask. Each costs another search for the camera. No rule takes all that a file
has.
"""
