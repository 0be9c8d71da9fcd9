"""A video's key frames, upright and in sRGB.

The video is decoded once. Corners are tracked through it, and the change of view is read from how patches of them are
foreshortened, so it does not matter whether the camera or the object moves. Pans and zooms count too, and shaking
does not. Sharp frames, by the variance of the Laplacian, are then chosen about 9° apart. The angle is an estimate
that depends on the shape.
"""
