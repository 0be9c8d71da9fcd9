"""What the shape alone says: its surface, parts and symmetries."""
