"""Training an ensemble through one stage, on whichever engine suits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from basinlab.common.examples import Block, Examples, Source
from basinlab.networks import Elman
from basinlab.training.general import JaxEnsemble
from basinlab.training.rule import Rule

_MOST_KERNEL_UNITS = 128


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

    def part(self, start: float, share: float) -> "Schedule":
        """The schedule of a share of the work, whose progress counts on from `start`."""
        return replace(self, on_progress=lambda done: self.on_progress(start + share * done))


@dataclass(frozen=True)
class Trained:
    network: Any
    losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # per example, in each epoch
    updates: int = 0
    examples_seen: int = 0
    checkpoints: dict[int, Any] = field(default_factory=dict)  # by epoch


def kernel_applies(network: Any, rule: Rule, masked: bool) -> bool:
    """The lane kernel knows the squared error of logistic Elman networks, and nothing else."""
    plain = rule == Rule(optimiser=rule.optimiser, batch=rule.batch) and not masked
    if not (plain and type(network) is Elman and network.activation == "logistic"):
        return False
    # In wide layers, ordinary matrix products fill the vectors just as well.
    return network.n_hidden <= _MOST_KERNEL_UNITS


def descend(learners: Sequence[Learner], rule: Rule, schedule: Schedule) -> list[Trained]:
    """Trains each learner for its epochs, or until it is done."""
    blocks = _blocks(learners, 0)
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
                blocks = _blocks(learners, number)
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
                network = ensemble.network(member)
                # Or later checkpoints would describe only the slow learners.
                later = {e: network for e in schedule.checkpoints if epoch < e <= learner.epochs}
                finished[member] = Trained(
                    network,
                    losses[member, :epoch],
                    epoch * rule.updates_per_epoch(per_epoch),
                    epoch * per_epoch,
                    checkpoints[member] | later,
                )
        if len(finished) == len(learners):
            break
    return [finished[member] for member in range(len(learners))]


def _blocks(learners: Sequence[Learner], number: int) -> list[Block]:
    made = {source: source(number) for source in {learner.source for learner in learners}}
    return [made[learner.source] for learner in learners]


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
    slots = [learner.slot for learner in learners]
    if schedule.use_kernel and kernel_applies(networks[0], rule, examples.mask is not None):
        from basinlab.training.lanes.ensemble import LaneEnsemble  # Numba is slow to import

        return LaneEnsemble(networks, rule, slots, examples)
    return JaxEnsemble(networks, rule, slots, schedule.width)
