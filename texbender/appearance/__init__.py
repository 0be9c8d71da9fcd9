"""Take the light out of the views, and estimate metallic and roughness."""
