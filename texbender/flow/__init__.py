"""Flow matching with feedback (FlowBender). It sees tensors, a velocity function and an operator, and nothing else.

Time runs as in the paper: 0 is noise and 1 is clean.
"""

from texbender.flow.analysis import Correction, correction_of, shortcut_similarity
from texbender.flow.batch import Batch
from texbender.flow.capture import Captured
from texbender.flow.feedback import (
    NULL,
    Feedback,
    FeedbackKind,
    Mismatch,
    Operator,
    Signal,
    SquaredError,
    Velocity,
    look_ahead,
    signal_of,
)
from texbender.flow.guidance import ClassifierFree, FlowChef
from texbender.flow.objectives import (
    AlignmentObjective,
    Draw,
    FeedbackObjective,
    Loss,
    Objective,
    SinglePassObjective,
    StandardObjective,
    draw_for,
)
from texbender.flow.sampler import ClosedLoop, Descent, OpenLoop, Steering, Step, sample
from texbender.flow.schedule import Path, sampling_times

__all__ = [
    "NULL",
    "AlignmentObjective",
    "Batch",
    "Captured",
    "ClassifierFree",
    "ClosedLoop",
    "Correction",
    "Descent",
    "Draw",
    "Feedback",
    "FeedbackKind",
    "FeedbackObjective",
    "FlowChef",
    "Loss",
    "Mismatch",
    "Objective",
    "OpenLoop",
    "Operator",
    "Path",
    "Signal",
    "SinglePassObjective",
    "SquaredError",
    "StandardObjective",
    "Steering",
    "Step",
    "Velocity",
    "correction_of",
    "draw_for",
    "look_ahead",
    "sample",
    "sampling_times",
    "shortcut_similarity",
    "signal_of",
]
