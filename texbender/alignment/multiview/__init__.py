"""Place many frames together: feature matches carry a pose from frame to frame, and bundle adjustment refines all."""
