import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basinlab.data import tables
from basinlab.data.matrices import read_matrix
from basinlab.data.numerals import to_numbers
from basinlab.data.tables import read_table, write_table
from basinlab.errors import InputError

CLEAN = "id,group,score\n001,NA,1.5\n002,None,1200.25\n003,None,-3\n"
COLUMNS = ["id", "group", "score"]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "Pilot, second try\n\n" + CLEAN,
    "wide title": "a,b,c,d,e,f\n" + CLEAN,
    "padded title": "Pilot,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,group", "ID,Group"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row names": '"",id,group,score\n1,001,NA,1.5\n2,002,None,1200.25\n3,003,None,-3\n',
}


def saved(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def assert_clean(frame):
    assert list(frame) == COLUMNS
    assert list(frame["id"]) == ["001", "002", "003"]
    assert list(frame["group"]) == ["NA", "None", "None"]
    assert list(to_numbers(frame["score"])) == [1.5, 1200.25, -3]


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_clean_table(tmp_path, form):
    assert_clean(read_table(saved(tmp_path, SAVED[form]), COLUMNS))


@pytest.mark.parametrize("form", sorted(set(SAVED) - {"wide title", "letter case"}))
def test_the_header_is_found_without_wanted_columns(tmp_path, form):
    assert_clean(read_table(saved(tmp_path, SAVED[form])))


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.XLSX"
    book.active.append(["About these data"])
    sheet = book.create_sheet("data")
    rows = [["001", "NA", 1.5], [], ["002", " None", 1200.25], ["003", "None", -3]]
    for row in [[], ["Pilot"], ["ID", "Group", "score "], *rows]:
        sheet.append(row)
    book.save(path)
    assert_clean(read_table(path, COLUMNS))
    assert list(read_table(path, COLUMNS).index) == [4, 6, 7]

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="several sheets"):
        read_table(path, COLUMNS)
    assert_clean(read_table(path, COLUMNS, sheet="data"))


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a readable workbook"):
        read_table(saved(tmp_path, CLEAN).rename(tmp_path / "table.xlsx"))


def test_optional_columns_take_the_asked_spelling(tmp_path):
    frame = read_table(saved(tmp_path, "File,PERSON\na,b\n"), ["file"], optional=["person", "eye"])
    assert list(frame) == ["file", "person"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,group,score\n", "no rows"),
        (CLEAN.replace("score", "scores"), "Did you mean 'scores'"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 .* more cells"),
        (CLEAN + "4,a,1\n" * 200 + "5,a,1,5\n", "line 205"),
        (CLEAN.replace("002", '"002'), "unclosed quote"),
        (CLEAN.replace("score", "score,score"), "more than one column named 'score'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("NA", "N\0A"), "NUL"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text), COLUMNS)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read_table(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "NA", ""], [1.234, np.nan, np.nan]),
        (["1\u00a0234,5", "−2", "1,5E-3"], [1234.5, -2, 0.0015]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(cells, expected):
    np.testing.assert_array_equal(to_numbers(pd.Series(cells)), expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("about 3", "'score' has 'about 3' in row 4"),
        ("1_0", "not a number"),
        ("-", "not a number"),
        ("inf", "not a finite"),
        ('"3,5"', "one decimal mark"),
    ],
)
def test_a_bad_number_is_named_with_its_row(tmp_path, cell, message):
    frame = read_table(saved(tmp_path, CLEAN.replace("-3", cell)))
    with pytest.raises(InputError, match=message):
        to_numbers(frame["score"])


def test_an_ambiguous_comma_is_not_guessed(tmp_path):
    column = pd.Series(["1,234", "987"])
    with pytest.raises(InputError, match="decimals or thousands"):
        to_numbers(column)
    assert list(to_numbers(column, ".")) == [1234, 987]
    assert list(to_numbers(read_table(saved(tmp_path, "a;b\nx;1,234\n"))["b"])) == [1.234]


def test_an_ambiguous_point_among_semicolons_is_not_guessed(tmp_path):
    frame = read_table(saved(tmp_path, "a;b\n1.234;1.234\n987;9.870\n"))
    with pytest.raises(InputError, match="decimals or thousands"):
        to_numbers(frame["a"])
    assert list(to_numbers(frame["a"], ",")) == [1234, 987]
    assert list(to_numbers(frame["b"])) == [1.234, 9.87]


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "@x", "-2"], "b": [-1.5, 2, 3]}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'=a,b", "'=1+1,-1.5", "'@x,2.0", "-2,3.0"]


@settings(max_examples=60)
@given(
    st.lists(st.text("'=+-@,;|\t\n\" 1aس", max_size=6).map(str.strip), min_size=1, max_size=5),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_what_is_written_is_read_back(tmp_path_factory, texts, number):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(pd.DataFrame({"text": texts, "number": number}), path)
    frame = read_table(path)
    assert list(frame["text"]) == texts
    assert set(to_numbers(frame["number"])) == {number}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "save",
    [
        lambda values, path: np.savetxt(path, values),
        lambda values, path: np.savetxt(path, values, delimiter=",", header="my states"),
        lambda values, path: pd.DataFrame(values).to_csv(path),
        lambda values, path: pd.DataFrame(values).to_csv(path, index=False),
        lambda values, path: pd.DataFrame(values).add_prefix("h").sort_index(axis=1).to_csv(path),
        lambda values, path: pd.DataFrame(values).to_csv(
            path, sep=";", decimal=",", header=False, index=False
        ),
    ],
)
def test_a_matrix_reads_back_however_it_was_saved(tmp_path, save, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.integers(2, 9), rng.integers(3, 14))) * 10.0 ** rng.integers(
        -7, 3
    )
    save(values, tmp_path / "states.csv")
    assert (read_matrix(tmp_path / "states.csv") == values).all()


def test_a_first_state_of_0_1_is_never_dropped_as_a_header(tmp_path):
    (path := tmp_path / "states.csv").write_text("0,1\n1,0\n0.5,0.5\n")
    assert read_matrix(path).tolist() == [[0, 1], [1, 0], [0.5, 0.5]]
    path.write_text("0,1\n0.5,0.5\n")
    with pytest.raises(InputError, match="or the header that pandas writes"):
        read_matrix(path)
    path.write_text("a,b\n0.5,0.5\n0.5,\n1,1\n")
    with pytest.raises(InputError, match=r"Row 3 .* 2 numbers"):
        read_matrix(path)


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_r_tables_with_row_names(tmp_path, separator):
    lines = ['"id"|"my score"', '"1"|"a"|0.5', '"7"|"b c"|2']
    (tmp_path / "r.txt").write_text("\n".join(lines).replace("|", separator))
    table = read_table(tmp_path / "r.txt", ["id", "my score"])
    assert table.to_dict("list") == {"id": ["a", "b c"], "my score": ["0.5", "2"]}
