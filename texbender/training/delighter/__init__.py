"""Train the small network that takes a room's light out of a photograph and tells its metallic and roughness."""
