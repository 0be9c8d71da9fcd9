"""Cameras that another program found: a COLMAP model, or a transforms.json."""

from texbender.capture.poses.assigning import pose_files, with_poses

__all__ = ["pose_files", "with_poses"]
