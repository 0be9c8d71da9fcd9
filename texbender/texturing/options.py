"""The choices that a texturing job takes. This module is light, so that the command line can list them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, get_args

from texbender.errors import InputError
from texbender.files import PathLike
from texbender.texturing.filling.values import Fills, fills_in

if TYPE_CHECKING:
    from texbender.completion.completer import Completer
    from texbender.models.trellis import TextureModel

Method = Literal["auto", "project", "open-loop", "guidance", "feedback"]
UvChoice = Literal["auto", "keep", "new"]
AlphaChoice = Literal["keep", "opaque", "generate"]
ExistingChoice = Literal["replace", "match", "keep"]
UnseenChoice = Literal["auto", "plain"]
UpChoice = Literal["auto", "x", "y", "z", "-x", "-y", "-z"]

TEXTURE_SIZES = (64, 8192)
_SEED_LIMIT = 2**63  # torch takes no more


@dataclass(frozen=True)
class TextureOptions:
    """All that a job takes besides the mesh and what belongs to one picture. docs/texturing.md explains each."""

    light: PathLike | None = None
    model: "PathLike | TextureModel" = "auto"
    adapter: PathLike | None = None
    resolution: int | None = None
    dinov3: PathLike | None = None
    method: Method = "auto"
    feedback_weight: float | None = None
    shortcut: float | None = None
    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    metallic: float | None = None
    roughness: float | None = None
    uv: UvChoice = "auto"
    alpha: AlphaChoice = "keep"
    refine: bool = True
    seed: int = 0
    texture_size: int = 2048
    device: str = "auto"
    up: UpChoice = "auto"
    completer: "Completer | None" = None
    existing: ExistingChoice = "replace"
    fill: Fills = ()
    unseen: UnseenChoice = "auto"

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "TextureOptions":
        """The options among `values`, by name. `only` and `exclude` may each be None, one name or several."""
        chosen = {field.name: values[field.name] for field in fields(cls) if field.name in values}
        for key in ("only", "exclude"):
            names = chosen.get(key) or ()
            chosen[key] = (names,) if isinstance(names, str) else tuple(names)
        chosen["fill"] = fills_in(chosen.get("fill"))
        return cls(**chosen)

    def changed(self, **changes: Any) -> "TextureOptions":
        """These options with `changes`. An unknown name raises an InputError."""
        if unknown := sorted(changes.keys() - vars(self).keys()):
            raise InputError(f"There is no option {unknown[0]}. The options are {', '.join(vars(self))}.")
        return self.of(vars(self) | changes)

    @property
    def given_channels(self) -> dict[str, float]:
        """The channels of the material that the user has set, by name."""
        given = {"metallic": self.metallic, "roughness": self.roughness}
        return {name: value for name, value in given.items() if value is not None}

    def __post_init__(self) -> None:
        choices = {
            "method": Method,
            "uv": UvChoice,
            "alpha": AlphaChoice,
            "up": UpChoice,
            "existing": ExistingChoice,
            "unseen": UnseenChoice,
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in get_args(allowed):
                raise InputError(f"{name} must be one of {', '.join(get_args(allowed))}, not {value}.")
        for name in ("metallic", "roughness", "shortcut"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {value}.")
        if self.feedback_weight is not None and not 0 <= self.feedback_weight < float("inf"):
            raise InputError(f"The feedback weight must be 0 or more, not {self.feedback_weight}.")
        if self.completer is not None and not callable(getattr(self.completer, "complete", None)):
            raise InputError(
                f"A completer needs a method complete(task), but {type(self.completer).__name__} has none."
            )
        smallest, largest = TEXTURE_SIZES
        if not smallest <= self.texture_size <= largest:
            raise InputError(f"The texture size must be from {smallest} to {largest}, not {self.texture_size}.")
        if not 0 <= self.seed < _SEED_LIMIT:
            raise InputError("The seed must be from 0 to 2^63 − 1.")
