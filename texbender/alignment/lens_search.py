"""Where a straight lens leaves the outline inexact: was the picture mirrored, or taken through a wide-angle lens?"""

from dataclasses import replace

from texbender.alignment.lens import undistorted
from texbender.alignment.multiview.bundle import adjust
from texbender.alignment.multiview.reconstruction import Reconstruction, Scene
from texbender.alignment.multiview.seeds import with_lens, with_usual_lens
from texbender.alignment.multiview.shot import Shot, reduced_mask
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Fit, measure
from texbender.alignment.pose.search import PoseFinder, fine_target
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera

# Outline errors, as shares of the object's size.
_EXACT = 0.001  # leaves nothing for a lens to explain
_EXPLAINED = 0.003  # a lens that leaves more has only bent the picture towards some other shape
_LEAST_GAIN = 0.75  # of the straight lens's error, at most, is left
_TRIAL_POSES = 10  # for a quick look at the mirror image
_MIRROR_MARGIN = 0.2  # nats by which that must lead, to get a full search
_CLOSE_PERSPECTIVE = 0.33  # a camera within three radii; from further off, an object spans too little of a lens
_FISHEYE = (-0.3, 0.1)  # k1 and k2, from which the fit starts: an equidistant lens, as on action cameras
_ROUNDS = 7  # of bundle adjustment
_REACH = 3.0  # pixels of a drawing


def camera_with_lens(frame: Frame, mask: Array, fit: Fit, surface: Surface, finder: PoseFinder) -> Camera | None:
    """Seek a lens through which the mesh fits a picture far better.

    Args:
        frame: The picture.
        mask: [H, W], of the object, at the frame's size.
        fit: The best with a straight lens.
        surface: The mesh.
        finder: For that mesh.

    Returns:
        The camera, mirrored or with distortion; or None.
    """
    if fit.outline_error < _EXACT:
        return None
    best = None
    least = min(_LEAST_GAIN * fit.outline_error, _EXPLAINED)
    for camera in (_mirrored(frame, mask, fit, finder), _distorted(frame, mask, fit, Scene(surface, finder, []))):
        if camera is not None:
            target = fine_target(undistorted(frame.rgb, camera), undistorted(mask, camera))
            if (error := measure(Pose.of(camera), finder.fine, target).outline_error) < least:
                best = camera
                least = error
    return best


def _mirrored(frame: Frame, mask: Array, fit: Fit, finder: PoseFinder) -> Camera | None:
    if finder.has_mirror:  # its mirror image is just another pose
        return None
    flipping = replace(fit.pose.camera(*frame.size), mirrored=True)
    flipped = undistorted(frame.rgb, flipping), undistorted(mask, flipping)
    as_it_is = finder.rough_fits(frame.rgb, mask, 0, [fit.pose])[0]
    if finder.rough_fits(*flipped, _TRIAL_POSES)[0].cost > as_it_is.cost - _MIRROR_MARGIN:
        return None
    return replace(finder.find(*flipped).best.pose.camera(*frame.size), mirrored=True)


def _distorted(frame: Frame, mask: Array, fit: Fit, scene: Scene) -> Camera | None:
    if fit.pose.perspective < _CLOSE_PERSPECTIVE:
        return None
    shot = Shot.of(frame)
    model = Reconstruction(replace(scene, shots=[shot]), masks={0: reduced_mask(mask, shot.rgb)}, fits_distortion=True)
    straight = shot.fitting(fit.pose.camera(*frame.size))
    uncropped = with_usual_lens(model, 0, straight)
    model.cameras[0] = with_lens(model, 0, straight, uncropped.with_distortion(_FISHEYE))
    for _ in range(_ROUNDS):
        adjust(model, [0], _REACH)
    return model.cameras[0].resized(*frame.size)
