"""Pictures, folders, videos and pose files, as frames that are decoded on demand."""
