"""Cut the object out of a picture that has no alpha or mask. A segmenter proposes, and the mesh decides."""
