"""Profile plots: each score's marginal means."""

import pandas as pd

from basinlab.report.page import Picture, new_figure
from basinlab.stats.plots import draw_means
from basinlab.studies.run import Run


def draw(run: Run) -> list[Picture]:
    pictures: list[Picture] = []
    for score, analysis in run.summary["analysis"].items():
        drawn = set()
        for profile in analysis["profiles"]:
            x, lines, means = profile["x"], profile["lines"], pd.DataFrame(profile["means"])
            name = "-".join([score, "by", x, *lines])
            if name in drawn or means.empty or means["mean"].isna().all():
                continue
            if pictures and means["mean"].nunique() == 1:
                continue  # a flat line says no more than the table does
            drawn.add(name)
            figure = new_figure(4.8 if lines else 4.2, 3.3 if lines else 2.9)
            draw_means(means, x, lines, score, figure.subplots())
            label = analysis["label"]
            bars = ", with 95% intervals over replicates" if means["low"].notna().any() else ""
            caption = f"{label[0].upper()}{label[1:]}, by {' and '.join([x, *lines])}: means{bars}."
            pictures.append(Picture(name, caption, figure, means))
    return pictures
