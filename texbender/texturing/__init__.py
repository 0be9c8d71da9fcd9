"""Matte, camera and light recovery, completion, baking, and the pipeline that joins them."""
