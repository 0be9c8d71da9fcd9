"""What a mesh's own texture adds to the alignment of its pictures."""

from dataclasses import replace

from texbender.alignment.aligner import MOST_FEW
from texbender.alignment.by_texture import TextureGuide
from texbender.alignment.view import View
from texbender.progress import Progress
from texbender.texturing.matching import Match


def guided(match: Match, warnings: list[str], progress: Progress) -> tuple[Match, list[str]]:
    """`match` and its `warnings`, once the old texture has had its say. `progress` is told of the stage.

    The frames of a capture have been made to agree with each other, and are left so.
    """
    if len(match.views) > MOST_FEW or any(view.frame.posed for view in match.views):
        return match, warnings
    guide = TextureGuide(match.aligner.surface, match.aligner.visibility, match.aligner.finder)
    with progress.stage("camera"):
        views = [_guided(guide, view) for view in match.views]
    earlier = {warning for view in match.views for warning in view.warnings}
    others = [warning for warning in warnings if warning not in earlier]
    return replace(match, views=views), others + [warning for view in views for warning in view.warnings]


def _guided(guide: TextureGuide, view: View) -> View:
    key = "guided", guide.finder
    before, after = view.frame.memory.get(key, (None, None))
    if before is not view:
        after = guide.guided(view)
        view.frame.memory[key] = view, after
    return after
