import io
import json

import pandas as pd
import pytest
from matplotlib.figure import Figure

from basinlab import stats


@pytest.fixture(scope="module")
def small():
    # The gains are 1, 2 and 3, so t = 2 / (1 / sqrt 3) and F = 12.
    frame = pd.DataFrame({"id": [1, 2, 3] * 2, "arm": list("aaabbb"), "y": [2, 4, 7, 1, 2, 4]})
    return stats.anova(frame, "y", "id", "arm")


def test_apa_sentences(small):
    assert small.to_apa() == "For the effect of arm, F(1, 2) = 12.00, p = .074, ηp² = .857."
    assert stats.render(small.pairwise("arm"), "apa").startswith(
        "For a minus b, the estimate was 2, 95% CI [-0.4841, 4.484], t(2) = 3.46, p = .074"
    )


def test_json_is_strict_and_complete(small):
    row = json.loads(small.to_json(), parse_constant=pytest.fail)["table"][0]
    assert list(row) == list(small.table)
    assert (row["F"], row["mauchly_p"]) == (pytest.approx(12), None)


@pytest.mark.parametrize("form", ["to_text", "to_markdown", "to_latex", "to_apa"])
def test_every_form_shows_the_corrected_p_and_the_notes(study, design, form):
    frame = study()
    frame["score"] *= 1 + 9 * (frame["test"] == "noisy")
    result = stats.anova(frame, **design)
    text, row = getattr(result, form)(), result.effect(["hidden", "test"])
    assert f"{row['p_gg']:.3f}"[1:] in text
    assert f"{row['p']:.3f}"[1:] not in text
    assert "different subjects" in text


def test_names_stay_text(study):
    name = "<b>a_b|$5 & $\\x</b>[a](b)\x1b"
    frame = study().rename(columns={"arm": name}).replace({"seen": "_$\\bad$"})
    result = stats.anova(frame, "score", "replicate", [name, "test"], "hidden")
    assert r"\<b>a\_b\|\$5 \& \$\\x\</b>[a]\(b)" in result.to_markdown()
    assert r"a\_b\textbar{}\$5 \& \$\textbackslash{}x" in result.to_latex()
    assert "\x1b" not in result.to_text()
    ax = result.plot("hidden", "test", ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())  # fails if the level is parsed as mathematics
    assert len(ax.get_legend().texts) == 3


def test_a_profile_plot_shows_the_means_and_intervals(study, design):
    result = stats.anova(study(), **design)
    ax = result.plot("hidden", "arm", where={"test": "seen"}, ax=Figure().subplots())
    expected = result.means("hidden", where={"test": "seen", "arm": "old"})
    line, _, (bars,) = ax.containers[1]
    assert list(line.get_ydata()) == pytest.approx(list(expected["mean"]))
    assert [bar[0, 1] for bar in bars.get_segments()] == pytest.approx(list(expected["low"]))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["15", "20", "25"]
