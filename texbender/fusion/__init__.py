"""From views to texels: which view colours each point."""
