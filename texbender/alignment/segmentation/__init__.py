"""Mask the object in a picture that has no alpha or mask. A segmenter proposes, and the mesh decides.

1. Proposals. SAM looks at the whole picture at 512 pixels, prompted with a grid of points, with boxes, and wherever
   nothing has been found yet. What is left between floors and walls is proposed too, and so are unions of neighbours.
   SAM tends to fill rings and handles, so a thing through which a plain backdrop shows is also proposed without those
   gaps.
2. Choice. The mesh is fitted to the likeliest regions, and its outline prompts SAM again. A region scores by the fit,
   by the picture's edges along both outlines, and by being large, central and whole. If the best does not convince,
   up to two more get their turn.
3. Refinement. SAM looks at a crop at 768 pixels, prompted by the mesh. Alpha matting then reads each pixel near the
   edge as a mixture of the colours inside and outside.
4. Reconciling. Where the mask and the mesh's outline disagree, the outline wins if an edge runs along it. That brings
   back thin legs and white parts on white, and drops shadows and reflections.
5. Occluders. A thing that crosses the mesh's outline, or lies on the object and that SAM sets apart, is left out.
"""
