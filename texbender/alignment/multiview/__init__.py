"""Place many frames together: feature matches carry a pose from frame to frame, and bundle adjustment refines all.

1. Start. One frame that looks like many others is masked and searched. A wrong pose shows later, as matched points
   that miss the mesh, and up to six starts are tried.
2. Grow. RootSIFT matches are lifted onto the mesh, and give the next frames' poses by PnP with RANSAC. Across wide
   gaps, views are synthesised over the mesh, as in ASIFT. A frame is kept if its texture detail then agrees with its
   neighbours'.
3. Join. A frame that no match reaches is searched by itself. Of a symmetric shape's equal poses, it takes the one
   whose texture agrees, or else the one that makes the camera's path smooth.
4. Adjust. Bundle adjustment moves all cameras, on matches, optical flow, and the picture's edges along the mesh's
   outline and creases. Frames of one lens share its focal length and radial distortion, starting from EXIF.
5. Audit. Matches can mislead: by a part that repeats, or by shading that stands still on a turntable. The frame whose
   outline fits worst is searched by itself. If that refutes it, all like it are placed again.
6. Judge. A frame that the rest contradict is placed again from them, or left out.
"""
