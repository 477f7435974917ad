"""Follows a stable cycle along a parameter to the value at which it stops being one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from basinlab.dynamics import solvers, stability
from basinlab.dynamics.census import take_census
from basinlab.dynamics.maps import Map, largest
from basinlab.dynamics.systems import System
from basinlab.dynamics.wording import state_text

LONGEST_PERIOD = 16  # that is followed
LONGEST_MOVE = 0.05  # of a state's size; a longer one may have jumped to another branch


@dataclass(frozen=True, eq=False, repr=False)
class Bifurcation:
    # "fold", "period_doubling", "neimark_sacker", "branch_point" or "border_collision"
    kind: str
    value: float
    points: np.ndarray  # one lap of the cycle; at a doubling, of the shorter one
    branch: int
    angle: float  # argument of the critical eigenvalue: 0, pi, or the rotation per lap

    @property
    def point(self) -> np.ndarray:
        return self.points[0]

    @property
    def period(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Bifurcation({self.kind} at {self.value:.10g}, {state_text(self.point)})"


def locate(
    family: Callable[[float], Map],
    begin: float,
    end: float,
    state: np.ndarray,
    period: int,
    branch: int,
    cascade: bool = True,
) -> list[Bifurcation]:
    """What happens to the cycle through `state`, and to its doublings, between two values."""
    if period > LONGEST_PERIOD:
        return []
    value, stride, streak = begin, end - begin, 0
    eigenvalue = _leading(family(begin), state, period)
    if not abs(eigenvalue) < 1 + solvers.NEUTRAL:
        return []
    escaped = 30 * (largest(state) + 1)
    finest = max(1e-10 * abs(end - begin), 4 * np.spacing(max(abs(begin), abs(end))))
    for _ in range(400):
        target = end if abs(stride) >= abs(end - value) else value + stride
        map = family(target)
        if continued := stable_near(map, state, period):
            (state, eigenvalue), value, streak = continued, target, streak + 1
            if target == end or map.size(state) > escaped:
                return []
            stride *= 2 if streak > 2 else 1
        elif abs(target - value) > finest:
            stride, streak = (target - value) / 2, 0
        else:
            break
    else:
        return []

    kind, angle = _kind(eigenvalue), abs(float(np.angle(eigenvalue)))
    lap = family(value).orbits(state[None], period - 1)[0]
    if kind == "fold":
        if period % 2 == 0 and largest(lap[period // 2] - state) < 1e-3 * map.size(state):
            # The cycle has shrunk onto one of half its period. That one crosses -1 cleanly, so it
            # gives the value far more exactly.
            shorter = value + 1e-3 * (end - begin)
            root = _continued(family(shorter), (state + lap[period // 2]) / 2, period // 2)
            if root is None:
                return []
            back = locate(
                family, shorter, value - 1e-3 * (end - begin), root, period // 2, branch, False
            )
            return back + (
                locate(family, shorter, end, root, period // 2, branch)
                if (end - shorter) * (end - begin) > 0
                else []
            )
        beyond = family(value + 1e-3 * (end - begin))
        if _continued(beyond, state, period) is not None:
            kind = "branch_point"
    found = Bifurcation(kind, value, lap, branch, angle)
    doubled = cascade and kind == "period_doubling"
    return [found, *(_beyond(family, value, end, state, 2 * period, branch) if doubled else [])]


def _beyond(
    family: Callable[[float], Map],
    value: float,
    end: float,
    state: np.ndarray,
    period: int,
    branch: int,
) -> list[Bifurcation]:
    """Picks up the cycle on the far side of a doubling, which the sweep's values may step over."""
    if period > LONGEST_PERIOD or abs(end - value) < 1e-6 * abs(value):
        return []
    for share in (1, 0.2, 0.04, 0.008):
        probe = value + share * (end - value)
        map = family(probe)
        nudge = 1e-3 * map.size(state) * np.random.default_rng(0).normal(size=(1, len(state)))
        for attractor in take_census(System(map, map), state + nudge, 250).attractors:
            if attractor.period == period:
                return (
                    []
                    if share == 1
                    else locate(family, probe, end, attractor.points[0], period, branch)
                )
    return []


def stable_near(map: Map, state: np.ndarray, period: int) -> tuple[np.ndarray, complex] | None:
    """The stable cycle that continues the one through `state`, and its leading eigenvalue."""
    root = _continued(map, state, period)
    if root is None or not abs(leading := _leading(map, root, period)) < 1:
        return None
    return root, leading


def _continued(map: Map, state: np.ndarray, period: int) -> np.ndarray | None:
    root = solvers.newton(map, state[None], period, iterations=12)
    close = largest(root - state) <= LONGEST_MOVE * map.size(root)
    if not (close & solvers.is_fixed(map, root, period))[0]:
        return None
    # Near a doubling, rounding leaves a root of the shorter cycle only this close to repeating.
    gaps = largest(map.orbits(root, period - 1)[0, 1:] - root)
    return root[0] if (gaps > 1e-4 * map.size(root)).all() else None


def _leading(map: Map, state: np.ndarray, period: int) -> complex:
    return complex(stability.spectra(map, state[None], period)[0, 0])


def _kind(eigenvalue: complex) -> str:
    if abs(eigenvalue) < 0.98:
        return "border_collision"  # it ended with no warning, as at a ReLU's kink
    if abs(eigenvalue.imag) > 1e-4:
        return "neimark_sacker"
    return "fold" if eigenvalue.real > 0 else "period_doubling"
