"""step(now, event) -> effects, with no clock, I/O or threads of its own."""

from bide.engine.core import Engine
from bide.engine.effects import AnswerSite, Configure, Dropped, Effect, Improve, StageChanged, Warn
from bide.engine.view import EngineView

__all__ = [
    "AnswerSite",
    "Configure",
    "Dropped",
    "Effect",
    "Engine",
    "EngineView",
    "Improve",
    "StageChanged",
    "Warn",
]
