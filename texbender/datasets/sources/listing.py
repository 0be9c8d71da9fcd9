"""A recipe's assets, after the filters that need no download."""

import re

from texbender.assets.formats.blender import find_blender
from texbender.datasets.layout import Layout
from texbender.datasets.membership import attempted_names, check_source, listed_as
from texbender.datasets.recipe import FolderSource, ObjaverseSource, Recipe, Source, Toys4kSource
from texbender.datasets.sources.folder import folder_items
from texbender.datasets.sources.item import Item
from texbender.datasets.sources.objaverse import objaverse_items, with_licences
from texbender.datasets.sources.toys4k import toys4k_items
from texbender.datasets.sources.upstream import upstream_items
from texbender.errors import InputError


def list_items(recipe: Recipe, layout: Layout, is_local: bool) -> tuple[list[Item], list[tuple[Item, str]]]:
    """List a recipe's assets, and apply its filters and its limit.

    Args:
        recipe: The source and the filters.
        layout: The set so far, whose assets the limit never drops.
        is_local: Whether the workers run on this machine, so that a missing Blender can be reported now.

    Returns:
        The assets to build, and those left out, each with the reason.
    """
    items = _all_items(recipe.source, layout)
    if not items:
        raise InputError("The source has no meshes.")
    if recipe.min_aesthetic_score is not None and all(item.aesthetic_score is None for item in items):
        raise InputError("The recipe sets min_aesthetic_score, but the source has no scores.")
    check_source(layout, recipe.source, items)
    members = attempted_names(layout)
    # In an order that is arbitrary but fixed, so that a larger limit keeps all that a smaller one took.
    items.sort(key=lambda item: Item(item.name, item.origin).key)
    # With no filter, the limit can be applied now, which saves fetching the licences of all the rest.
    if recipe.limit and recipe.min_aesthetic_score is None and recipe.licences is None:
        items = items[: recipe.limit] + [item for item in items[recipe.limit :] if listed_as(item) in members]
    kept: list[Item] = []
    left_out: list[tuple[Item, str]] = []
    licensed = {item.key: item for item in with_licences(items)}
    for item in (licensed[item.key] for item in items):
        if recipe.limit and len(kept) >= recipe.limit and listed_as(item) not in members:
            continue
        if reason := _reason_to_skip(item, recipe):
            left_out.append((item, reason))
        else:
            kept.append(item)
    if is_local and all(item.name.lower().endswith(".blend") for item in items):
        find_blender()
    return kept, left_out


def _all_items(source: Source, layout: Layout) -> list[Item]:
    if isinstance(source, FolderSource):
        return folder_items(source.path)
    if isinstance(source, ObjaverseSource):
        return objaverse_items(source)
    return toys4k_items(source) if isinstance(source, Toys4kSource) else upstream_items(source, layout)


def _reason_to_skip(item: Item, recipe: Recipe) -> str | None:
    score = item.aesthetic_score
    least = recipe.min_aesthetic_score
    if least is not None and (score is None or score < least):
        return "no aesthetic score" if score is None else f"aesthetic score {score:g}, under {least:g}"
    if recipe.licences is not None and _licence_family(item.licence) not in map(_licence_family, recipe.licences):
        return f"licence {item.licence or 'unknown'}"
    return None


def _licence_family(licence: str) -> str:
    """A licence's name without its version, in one spelling: CC-BY-4.0, "CC BY" and Objaverse's "by" are all "by"."""
    return re.sub(r"^cc-|-\d+(\.\d+)?$", "", "-".join(licence.lower().replace("_", " ").split()))
