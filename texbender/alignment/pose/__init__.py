"""Recover the camera of a picture from an untextured mesh.

The mask and the picture's inner edges are compared with drawings of the mesh from 520 directions, at 60 rolls and two
strengths of perspective. The best distinct poses are refined by Gauss-Newton on outline and crease distances, over
rotation, position, size, perspective and, for crops, the optical centre. After an automatic mask, the pose is moved
onto the picture's own edges, if that clearly fits better.

The frame's edge is no outline: where it cuts the object, up to 45% of the silhouette is sought beyond it. If the
whole outline fits poorly, a second search looks for a pose in which much of it fits exactly, as when a part is hidden
or a limb has moved. Upright poses are preferred, and a near tie goes to the pose whose creases lie on the picture's
edges.
"""
