"""Runs one piece: trains its arms stage by stage, and measures them. It touches no file."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from basinlab.examples import Examples
from basinlab.networks.base import named_weights
from basinlab.networks.storage import to_bytes
from basinlab.seeds import Seeds
from basinlab.studies.measures.base import Measure, Trial
from basinlab.studies.plan import Piece
from basinlab.studies.records import Exhibit, NetworkRecord, PieceRecord
from basinlab.studies.stages import Entrant
from basinlab.training.descent import Schedule, Trained

REPLICATES_ON_SHOW = 3  # the report pictures the first of these that was not excluded
CURVE_POINTS = 100


class Step(NamedTuple):
    """A stage as one network went through it."""

    stage: str
    stream: str
    trained: Trained
    problem: str  # why the replicate must be excluded, if it must


@dataclass(frozen=True)
class History:
    """One network, from its first weights through the stages so far."""

    seeds: Seeds
    first: Any
    steps: tuple[Step, ...] = ()

    @property
    def network(self) -> Any:
        return self.steps[-1].trained.network if self.steps else self.first

    @property
    def examples_seen(self) -> int:
        return sum(step.trained.examples_seen for step in self.steps)

    def up_to(self, measure: Measure) -> "History":
        if not (stage := measure.before or measure.after):
            return self
        place = [step.stage for step in self.steps].index(stage)
        return History(self.seeds, self.first, self.steps[: place + bool(measure.after)])


@dataclass
class _Trainer:
    piece: Piece
    on_progress: Callable[[float], None]
    updates: int = 0
    done: dict[tuple[str, ...], list[History]] = field(default_factory=dict)  # by stages so far

    def train(self) -> dict[str, list[History]]:
        cell, arms = self.piece.cell, self.piece.cell.study.arms
        all_seeds = [Seeds(cell.study.seed, cell.name, n) for n in self.piece.replicates]
        self.done[()] = [History(s, cell.first_network(s.own("weights"))) for s in all_seeds]
        schedule = Schedule(cell.width, cell.study.engine == "auto", on_progress=self.on_progress)
        finished: dict[str, list[History]] = {}
        # A matched arm has to wait for the arm that it matches.
        for number, name in enumerate(sorted(self.piece.arms, key=lambda n: bool(arms[n].match))):
            part = schedule.part(number, len(self.piece.arms))
            stages, match = arms[name].stages, arms[name].match
            histories = self.done[()]
            for depth, stage in enumerate(stages, 1):
                own = part.part(depth - 1, len(stages))
                if match and depth == len(stages):
                    histories = self._stage(stage, histories, own, finished[match])
                    continue
                if stages[:depth] not in self.done:
                    self.done[stages[:depth]] = self._stage(stage, histories, own, None)
                histories = self.done[stages[:depth]]
            finished[name] = histories
        return {name: finished[name] for name in self.piece.arms}

    def _stage(
        self, name: str, histories: list[History], schedule: Schedule, match: list[History] | None
    ) -> list[History]:
        cell = self.piece.cell
        stage, task = cell.study.stages[name], cell.tasks[f"stages.{name}"]
        repeats = sum(step.stage == name for step in histories[0].steps)
        stream = f"{name} ({repeats + 1})" if repeats else name
        entrants = [
            Entrant(
                history.network,
                history.seeds,
                stream,
                (history.seeds.replicate - 1) % cell.width,
                match[place].examples_seen - history.examples_seen if match else None,
            )
            for place, history in enumerate(histories)
        ]
        advanced = []
        results = stage.apply(entrants, task, schedule)
        for history, entrant, trained in zip(histories, entrants, results, strict=True):
            self.updates += trained.updates
            problem = ""
            if _broke_down(trained):
                problem = f"failed: the loss or weights turned NaN or infinite in stage {name}"
            elif not stage.passed(trained.network, task, entrant):
                problem = f"did not pass stage {name}"
            steps = (*history.steps, Step(name, stream, trained, problem))
            advanced.append(History(history.seeds, history.first, steps))
        return advanced


def _broke_down(trained: Trained) -> bool:
    arrays = trained.losses, *named_weights(trained.network).values()
    return not all(np.isfinite(array).all() for array in arrays)


def run_piece(
    piece: Piece, on_progress: Callable[[float], None] = lambda share: None
) -> PieceRecord:
    began = time.perf_counter()
    trainer = _Trainer(piece, lambda share: on_progress(0.9 * share))
    arms = trainer.train()
    trained = time.perf_counter()
    networks = []
    for twins in zip(*arms.values(), strict=True):
        examples = cache(partial(_examples, piece, twins))
        networks += [_record(piece, *pair, examples) for pair in zip(arms, twins, strict=True)]
        on_progress(0.9 + 0.1 * len(networks) / (len(arms) * len(piece.replicates)))
    seconds = {"train": trained - began, "measure": time.perf_counter() - trained}
    return PieceRecord(piece.name, networks, trainer.updates, seconds)


def _examples(piece: Piece, twins: tuple[History, ...], where: str) -> Examples:
    cell, seeds = piece.cell, twins[0].seeds
    section, _, name = where.partition(".")
    stage = cell.tests[name].seen_in if section == "tests" else None
    if stage is None:
        return cell.tasks[where].test(seeds)
    lengths = [len(s.trained.losses) for twin in twins for s in twin.steps if s.stream == stage]
    return cell.tasks[where].seen(seeds, stage, min(lengths))


def _record(
    piece: Piece, arm: str, history: History, examples: Callable[[str], Examples]
) -> NetworkRecord:
    cell = piece.cell
    problems = [step.problem for step in history.steps if step.problem]
    failures = [problem for problem in problems if problem.startswith("failed")]
    record = NetworkRecord(
        cell.index, history.seeds.replicate, arm, next(iter(failures + problems), "")
    )
    record.scores = {test: {} for test in cell.tests}
    for step in history.steps:
        if len(losses := step.trained.losses):
            span = -(-getattr(cell.study.stages[step.stage], "epochs", len(losses)) // CURVE_POINTS)
            starts = np.arange(0, len(losses), span)
            ends = np.minimum(starts + span, len(losses))
            means = np.add.reduceat(losses.astype(float), starts) / (ends - starts)
            record.curves[step.stream] = np.array([ends, means], np.float32)
    if failures:
        return record

    record.files[""] = to_bytes(history.network)
    for step in history.steps:
        for epoch, network in step.trained.checkpoints.items():
            record.files[f"{step.stream}-{epoch}"] = to_bytes(network)
    for name, measure in cell.study.measures.items():
        for test in cell.tests if measure.task is None else [None]:
            where = f"measures.{name}" if test is None else f"tests.{test}"
            then = history.up_to(measure)
            trial = Trial(
                then.network,
                cell.tasks[where],
                examples(where),
                history.seeds,
                {step.stream: len(step.trained.losses) for step in then.steps},
                history.seeds.replicate <= REPLICATES_ON_SHOW,
                cell.code.get(f"measures.{name}"),
            )
            _measure(record, name, measure, test, trial, then.steps if measure.track else ())
    return record


def _measure(
    record: NetworkRecord,
    name: str,
    measure: Measure,
    test: str | None,
    trial: Trial,
    tracked: tuple[Step, ...],
) -> None:
    """With no test set of the study's, the scores stand in the rows of all of them."""
    taken = measure.take(trial)
    scores = {measure.prefix + score: taken.scores[score] for score in measure.kept}
    for row in record.scores if test is None else [test]:
        record.scores[row] |= scores
    for table, rows in taken.tables.items():
        record.add_rows(measure.prefix + table, test, rows)
    for kind, arrays in taken.exhibits.items():
        record.exhibits.append(Exhibit(kind, name, test, arrays))
    for step in tracked:
        for epoch, network in step.trained.checkpoints.items():
            values = measure.take(replace(trial, network=network, on_show=False)).scores
            rows = [
                {"stage": step.stream, "epoch": epoch, "score": measure.prefix + score}
                | {"value": values[score]}
                for score in measure.kept
            ]
            record.add_rows("checkpoints", test, rows)
