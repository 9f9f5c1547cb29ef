"""The names that a user's own method or data source imports."""

from secondguess.core.diagnosis import Diagnosis
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import MethodSettings, Problem
from secondguess.core.settings import BaseSettings as SourceSettings
from secondguess.datasets.simulation import SimulationSettings, simulate

__all__ = [
    "Diagnosis",
    "MethodSettings",
    "NotApplicableError",
    "Problem",
    "SimulationSettings",
    "SourceSettings",
    "simulate",
]
