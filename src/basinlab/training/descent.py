"""Training an ensemble through one stage, on whichever engine suits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from basinlab.examples import Examples, Source
from basinlab.networks import Elman
from basinlab.training.general import JaxEnsemble
from basinlab.training.optimisers import SGD
from basinlab.training.rule import Rule


@dataclass(frozen=True)
class Learner:
    network: Any
    source: Source
    epochs: int
    slot: int = 0
    # Asked every `Schedule.check_every` epochs; training stops when it answers yes.
    is_done: Callable[[Any], bool] | None = None


@dataclass(frozen=True)
class Schedule:
    width: int = 1  # slots in the ensemble
    use_kernel: bool = True
    check_every: int = 10
    checkpoints: tuple[int, ...] = ()
    on_progress: Callable[[float], None] = lambda share: None

    def part(self, number: int, parts: int) -> "Schedule":
        """The schedule of one of several equal parts of the work, counted from 0."""
        return replace(self, on_progress=lambda share: self.on_progress((number + share) / parts))


@dataclass(frozen=True)
class Trained:
    network: Any
    losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # per example, in each epoch
    updates: int = 0
    examples_seen: int = 0
    checkpoints: dict[int, Any] = field(default_factory=dict)  # by epoch


def kernel_applies(network: Any, rule: Rule, masked: bool) -> bool:
    """The lane kernel does plain online SGD on the squared error of logistic Elman networks."""
    optimiser = rule.optimiser
    plain = isinstance(optimiser, SGD) and rule == Rule(optimiser=SGD(rate=optimiser.rate), batch=1)
    logistic_elman = type(network) is Elman and network.activation == "logistic"
    return plain and logistic_elman and not masked


def descend(learners: Sequence[Learner], rule: Rule, schedule: Schedule) -> list[Trained]:
    """Trains each learner for its epochs, or until it is done."""
    blocks = [learner.source(0) for learner in learners]
    block_epochs, per_epoch = blocks[0].order.shape
    ensemble = _ensemble(learners, rule, schedule, blocks[0].examples)
    longest = max(learner.epochs for learner in learners)
    losses = np.empty((len(learners), longest), np.float32)
    checkpoints: list[dict[int, Any]] = [{} for _ in learners]
    finished: dict[int, Trained] = {}

    epoch = 0
    for pause in _pauses(learners, schedule, block_epochs):
        number, first = divmod(epoch, block_epochs)
        if first == 0:
            if number > 0:
                blocks = [learner.source(number) for learner in learners]
            ensemble.load(blocks)
        losses[:, epoch:pause] = ensemble.advance(first, first + pause - epoch)
        epoch = pause
        schedule.on_progress(epoch / longest)
        for member, learner in enumerate(learners):
            if member in finished:
                continue
            if epoch in schedule.checkpoints:
                checkpoints[member][epoch] = ensemble.network(member)
            check = learner.is_done if epoch % schedule.check_every == 0 else None
            if epoch == learner.epochs or (check and check(ensemble.network(member))):
                finished[member] = Trained(
                    ensemble.network(member),
                    losses[member, :epoch],
                    epoch * rule.updates_per_epoch(per_epoch),
                    epoch * per_epoch,
                    checkpoints[member],
                )
        if len(finished) == len(learners):
            break
    return [finished[member] for member in range(len(learners))]


def _pauses(learners: Sequence[Learner], schedule: Schedule, block_epochs: int) -> list[int]:
    """The epochs after which something other than training has to happen."""
    ends = {learner.epochs for learner in learners}
    pauses = {*ends, *schedule.checkpoints, *range(0, max(ends), block_epochs)}
    if any(learner.is_done for learner in learners):
        pauses.update(range(0, max(ends), schedule.check_every))
    return sorted(pause for pause in pauses if 0 < pause <= max(ends))


def _ensemble(
    learners: Sequence[Learner], rule: Rule, schedule: Schedule, examples: Examples
) -> Any:
    networks = [learner.network for learner in learners]
    if schedule.use_kernel and kernel_applies(networks[0], rule, examples.mask is not None):
        from basinlab.training.lanes.ensemble import LaneEnsemble  # Numba is slow to import

        assert isinstance(rule.optimiser, SGD)
        return LaneEnsemble(networks, rule.optimiser.rate, examples)
    return JaxEnsemble(networks, rule, [learner.slot for learner in learners], schedule.width)
