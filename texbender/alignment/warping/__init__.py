"""Bend a picture onto a mesh that is only similar to the object in it.

The visible surface is cut into small rigid cells, as in embedded deformation. They are linked where the surface is
continuous, and part freely across a step in depth, so that a limb can swing. They are pulled onto the object's
outline and its inner edges. Whatever finds no partner, or ends up behind another part, counts as unseen.
"""
