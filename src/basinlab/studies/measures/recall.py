"""What an autoassociator makes of images when its output is fed back."""

from collections import Counter
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from basinlab import dynamics
from basinlab.data.images import ImageSet
from basinlab.data.tasks import Task
from basinlab.data.tasks.pictures import ImageTask
from basinlab.errors import InputError
from basinlab.networks.base import named_weights
from basinlab.studies.measures.base import Measure, Measurement, Trial
from basinlab.studies.records import text_array

_MOST_ATTRACTORS_SHOWN = 200
_ORBITS = 3
_FRAMES = 40


def squared_errors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean squared error between every row of `first` and every row of `second`."""
    first, second = first.astype(float), second.astype(float)
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1)
    return np.maximum(squares - 2 * first @ second.T, 0) / first.shape[1]


def _grey(states: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    pixels = np.nan_to_num(states).clip(0, 1).reshape(*states.shape[:-1], *shape)
    return (255 * pixels).round().astype(np.uint8)


class Recall(Measure):
    """The census of attractors from a test set's images. An attractor takes the label of the
    training image nearest to it; a start that reaches no attractor counts as wrong."""

    kind: Literal["recall"] = "recall"
    offers: ClassVar = {
        "attractors": "attractors reached",
        "stored": "share of images that settle on themselves",
        "same_label": "share of images that reach an attractor of their own label",
        "settled": "share of images that reach a fixed point",
    }
    usual: ClassVar = ("attractors", "stored", "same_label")

    max_steps: PositiveInt = 1000
    tolerance: PositiveFloat = 0.001  # the mean squared error within which an image is stored

    def seconds(self, outline: Any, task: Task) -> float:
        if not isinstance(task, ImageTask):
            raise InputError("recall needs the task 'images'. For other tasks, use 'census'.")
        if "same_label" in self.kept and not task.classes:
            raise InputError(
                "same_label needs labelled images. Give labels in labels.csv, with --pattern, or "
                "as a subfolder for each label; or leave it out of the measure's scores."
            )
        weights = sum(weight.size for weight in named_weights(outline).values())
        starts = task.sizes.per_epoch * (1 if task.settings.part == "train" else 0.25)
        return 1 + starts * weights * min(self.max_steps, 100) / 4e10

    def take(self, trial: Trial) -> Measurement:
        task, (starts, originals) = trial.task, trial.examples[:2]
        assert isinstance(task, ImageTask)
        images, training = task.images(trial.seeds), task.images(trial.seeds, "train")
        census = dynamics.attractors(trial.network, starts, max_steps=self.max_steps)
        basins, found = census.labels, census.attractors
        centres = np.array([one.points.mean(0) for one in found]).reshape(-1, starts.shape[1])
        errors = squared_errors(centres, training.pixels.reshape(len(training), -1))
        nearest = errors.argmin(1)
        facts = [
            {"attractor": index + 1, "kind": one.name, "starts": one.count}
            | {"nearest": training.names[row], "mse": float(errors[index, row])}
            | {"label": training.labels[row] if training.labels else ""}
            for index, (one, row) in enumerate(zip(found, nearest, strict=True))
        ]

        settled = np.isin(basins, [i for i, one in enumerate(found) if one.kind == "fixed_point"])
        own = np.square(centres[basins[settled]] - originals[settled]).mean(1)
        no_other_is_nearer = own <= errors.min(1)[basins[settled]] + 1e-9
        reached = [facts[basin]["label"] if basin >= 0 else "" for basin in basins]
        pairs = Counter(zip(images.labels or (), reached, strict=False))
        scores = {
            "attractors": len(found),
            "stored": float(((own < self.tolerance) & no_other_is_nearer).sum() / len(starts)),
            "same_label": sum(n for (label, end), n in pairs.items() if label == end) / len(starts),
            "settled": float(settled.mean()),
        }
        tables = {"attractors": facts}
        if pairs:
            tables["confusion"] = [
                {"label": label, "reached": end, "starts": count}
                for (label, end), count in sorted(pairs.items())
            ]
        if not trial.on_show:
            return Measurement(scores, tables)
        shape, most = images.pixels.shape[1:], slice(_MOST_ATTRACTORS_SHOWN)
        shown = {
            "starts": _grey(starts, shape),
            "names": text_array(images.names),
            "basins": basins,
            "attractors": _grey(centres[most], shape),
            "nearest": _grey(training.pixels[nearest[most]].reshape(-1, starts.shape[1]), shape),
            "facts": text_array(facts),
        }
        return Measurement(scores, tables, {"recall": shown | self._orbits(trial, images, census)})

    def _orbits(self, trial: Trial, images: ImageSet, census: Any) -> dict[str, np.ndarray]:
        """From evenly spaced images, and from the first that meets each other kind of end."""
        ends = [
            census.attractors[basin].name if basin >= 0 else ("diverged", "unresolved")[basin + 2]
            for basin in census.labels
        ]
        rows = np.linspace(0, len(ends) - 1, min(_ORBITS, len(ends))).astype(int).tolist()
        rows += [ends.index(end) for end in sorted(set(ends) - {ends[row] for row in rows})][:2]
        last = int(np.nan_to_num(census.settling_times[rows], nan=self.max_steps).max())
        steps = (
            np.unique(np.geomspace(1, min(max(last, 12), 1000) + 1, _FRAMES).round()).astype(int)
            - 1
        )
        paths = dynamics.orbit(trial.network, trial.examples.inputs[rows], steps[-1])
        fates = [{"start": images.names[row], "end": ends[row]} for row in rows]
        frames = _grey(paths[:, steps], images.pixels.shape[1:])
        return {"orbits": frames, "steps": steps, "fates": text_array(fates)}
