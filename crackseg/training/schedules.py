"""Learning rate schedules as functions of training progress, so that they fit any step count."""

import math
from abc import ABC, abstractmethod

from crackseg.errors import require


class Schedule(ABC):
    """A learning rate multiplier that is updated at every optimizer step."""

    @abstractmethod
    def factor(self, progress: float) -> float:
        """Return the multiplier after the fraction `progress` of all steps, from 0 to 1."""


class PolynomialDecay(Schedule):
    """Decays to zero as `(1 - progress) ** power`.

    Args:
        power: The exponent.
        warmup: The fraction of all steps over which the rate first rises linearly from zero.
    """

    def __init__(self, power: float = 0.9, warmup: float = 0.0) -> None:
        require(
            power >= 0 and 0 <= warmup < 1,
            f"Expected power >= 0 and 0 <= warmup < 1, got power={power}, warmup={warmup}.",
        )
        self.power, self.warmup = power, warmup

    def factor(self, progress: float) -> float:
        warmup_factor = progress / self.warmup if progress < self.warmup else 1
        return float(warmup_factor * max(0.0, 1 - progress) ** self.power)


class CosineDecay(Schedule):
    """Decays to zero along half a cosine period."""

    def factor(self, progress: float) -> float:
        return (1 + math.cos(math.pi * min(1, progress))) / 2


class StepDecay(Schedule):
    """Piecewise constant decay.

    Args:
        stages: The number of stages, which have equal length.
        gamma: The multiplier from one stage to the next.
    """

    def __init__(self, stages: int = 10, gamma: float = 0.5) -> None:
        require(
            stages >= 1 and gamma > 0,
            f"Expected stages >= 1 and gamma > 0, got stages={stages}, gamma={gamma}.",
        )
        self.stages, self.gamma = stages, gamma

    def factor(self, progress: float) -> float:
        return self.gamma ** int(progress * self.stages + 1e-9)
