"""A file gives the numbers that its author meant, or a message that names the cause."""

import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sure_dist.errors import InputError
from sure_dist.inputs.tables import Options, read_matrix, read_table
from sure_dist.inputs.tables.layout import HEAD

CLEAN = "y,age,bmi\n1.5,34,21.25\n2.25,1200,-3.5\n-0.75,51,0.125\n"
BODY = CLEAN.partition("\n")[2]
VALUES = [[1.5, 34, 21.25], [2.25, 1200, -3.5], [-0.75, 51, 0.125]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def matrix(text, name="x.csv"):
    return read_matrix(name, text.encode()).tolist()


def table_of(text, **options):
    return read_table("x.csv", text if isinstance(text, bytes) else text.encode(), Options(**options))


def contents(table):
    return {column.name: list(column.words.values()) or column.values.tolist() for column in table.columns}


def with_row_names(header, labels, separator=","):
    rows = [f"{label},{line}" for label, line in zip(labels, BODY.splitlines(), strict=True)]
    return "\n".join([header, *rows]).replace(",", separator)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned by spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data only": "y,age,bmi\n" + BODY.replace("\n", ",\n"),
    "title": "Results, 2024\n\n" + CLEAN,
    "a year for a title": "2024\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "title above spaces": "The results of our second trial\n" + CLEAN.replace(",", " "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "nist": "Data: 1 Response (y)\n3 Observations\n\nData: y age bmi\n------\n" + BODY.replace(",", "  "),
    "rdatasets": with_row_names("rownames,y,age,bmi", "123"),
    "export details": "Source: survey\nRows,3\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "savetxt header": "# " + CLEAN.replace(",", " "),
    "comments": "# Survey, wave 2, 2024\n#\n# kg, years, kg/m²\n" + CLEAN,
    "comments and a savetxt header": "# by, A, B\n# " + CLEAN,
    "decimal points between semicolons": CLEAN.replace(",", ";"),
    "write.csv": with_row_names('"","y","age","bmi"', ['"1"', '"2"', '"3"']),
    "write.csv of a subset": with_row_names('"","y","age","bmi"', ['"7"', '"2"', '"30"']),
    "write.table": with_row_names('"y","age","bmi"', ['"a"', '"b"', '"c"'], " "),
    "write.table of a subset": with_row_names('"y","age","bmi"', ['"7"', '"2"', '"30"'], "\t"),
    "pandas index": with_row_names(",y,age,bmi", "012"),
    "pandas index saved twice": with_row_names(",Unnamed: 0,y,age,bmi", ["0,0", "1,1", "2,2"]),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_table(text):
    assert matrix(text) == VALUES
    assert [column.name for column in table_of(text, response="y").columns] == ["y", "age", "bmi"]


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "My design\n\n" + BODY,
        "# the design of study 3\n" + BODY.replace(",", " "),
        "0,1,2\n" + BODY,
        "y,0,1\n" + BODY,
        with_row_names(",0,1,2", "012"),
        with_row_names(",2019,2020,2021", "abc"),
        '"1990","2000","2010"\n' + BODY,
        EUROPEAN.partition("\n")[2],
        BODY.replace("\n", ",\n"),
    ],
)
def test_a_matrix_needs_no_names(text):
    assert matrix(text) == VALUES


@pytest.mark.parametrize("title", ["My design\n\n", "My design,\n,\n"])
def test_a_title_over_two_columns_is_not_the_name_of_one(title):
    assert matrix(title + "1,0.5\n2,2.5\n") == [[1, 0.5], [2, 2.5]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("beta\n1,5\n2\n-0,25\n", [1.5, 2, -0.25]),
        ("My signal\n\nbeta\n1.5\n\n2\n", [1.5, 2]),
        ('My signal\n""\nbeta\n1.5\n2\n', [1.5, 2]),
        ("0\n0\n2.5\n", [0, 0, 2.5]),
        ("0.0\n1\n", [0, 1]),
        ("4\n0\n0\n", [4, 0, 0]),
        (",0\n0,1.5\n1,2.0\n", [1.5, 2]),
        ('"x"\n"1",5\n"2",3\n', [5, 3]),
        ("7", [7]),
        ("1.234\n2.345\n", [1.234, 2.345]),
        ("1\n2\n3\n4\n", [1, 2, 3, 4]),
    ],
)
def test_a_vector_is_one_column(text, expected):
    assert matrix(text) == [[value] for value in expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1200", "NA"), "row 3, column age: the value is missing"),
        (CLEAN.replace("1200", ""), "row 3, column age: the value is missing"),
        (BODY.replace("1.5", ""), "row 1, column 1: the value is missing"),
        ('y\n1.5\n""\n2\n', "row 3, column y: the value is missing"),
        (CLEAN.replace("1200", "-Inf"), "row 3, column age: the value is infinite"),
        (CLEAN.replace("1200", "1e999"), "row 3, column age: the value is infinite"),
        (CLEAN.replace("1200", "1_200"), "row 3, column age: '1_200' is not a number"),
        ("\n\n" + CLEAN.replace("51", "old"), "row 6, column age: 'old' is not a number"),
        (BODY.replace("1.5", "l.5"), "row 1, column 1: 'l.5' is not a number"),
        ("oops,2.5\n1,2\n3,4\n", "row 1, column 1: 'oops' is not a number"),
        ("oops,0\n1,2\n3,4\n", "row 1, column 1: 'oops' is not a number"),
        ("1.5x\n2\n3\n", "row 1, column 1: '1.5x' is not a number"),
        (CLEAN.replace("\n", "\nkg,years,-\n", 1), "rows 1 and 2 could be the header"),
        (CLEAN + "1,2\n", "row 5 has 2 cells"),
        (CLEAN.replace("1200", "1,200"), "row 3 has 4 cells"),
        (CLEAN.replace("y,", ""), "names 2 columns"),
        (CLEAN.replace("age", ""), "column 2 has no name"),
        (CLEAN.replace("y,", ","), "column 1 has no name"),
        ("a;b\n1,200;3\n2,500;4\n", "1,200 could hold a decimal mark or a thousands separator"),
        ("a;b\n950;3\n2.500;4\n", "2.500 could hold a decimal mark or a thousands separator"),
        pytest.param("a;b\n" + "950;3\n" * HEAD + "2.500;4\n", "2.500 could hold a decimal mark", id="long"),
        ("g,y\na,oops\nb,2\na,4\nb,6\n", "rows 1 and 2 could be the header, as 'a, oops' is not"),
        ("0,1.5\n1,0.5\n2,2.5\n3,0.25\n", "could be data or the names of the rows"),
        ("a;b\n1,5;3\n2.5;4\n", "different decimal marks"),
        ("1,5\n2,05\n", "1,5 could be one number with a decimal comma, or two numbers"),
        ("4\n2,5\n0\n", "2,5 could be one number with a decimal comma, or two numbers"),
        ("?\n2\n3\n", "row 1, column 1: the value is missing"),
        ("1,5\nNA,2\n3.5,4\n2,1\n", "row 2, column 1: the value is missing"),
        ("a,b\n1.5,2,3\nNA,4,5\n2.5,6,7\n", "names 2 columns"),
        (",b\n1.5,2\noops,4\n2.5,6\n", "column 1 has no name"),
        (with_row_names("id,y,age,bmi", "123"), "column id numbers the rows"),
        (with_row_names(",y,age,bmi", ["a", "b", "Total"]), "row 4 looks like a summary"),
        ('y,g\n1,a\n2,"b\n3,c\n4,d\n', "row 3: a quote is never closed"),
        ("y,age\n", "no rows of numbers"),
        (" \n", "is empty"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(InputError, match=message):
        matrix(text)


@pytest.mark.parametrize(
    ("first", "below"),
    [
        ("0", "1.5\n2.5\n"),
        ("0", "0\n4\n"),
        ("0,1", "0.5,1.0\n2.5,3.0\n"),
        ("0,1,2", "1,0,0\n0,0,1\n"),
        ("0,1,2", "1,0.5,3\n2,1,4.5\n"),
        ("1,2,3", "0.5,1.5,2.0\n"),
        ("2019,2020,2021", "0.5,1.5,2.0\n"),
        ("1990,2000,2010", "12,40,7\n3,0,55\n"),
        ("2020,2019", "0.5,1.5\n"),
    ],
)
def test_a_first_row_that_could_number_the_columns_is_refused_and_both_cures_work(first, below):
    with pytest.raises(InputError, match="could be data, or a header of"):
        matrix(f"{first}\n{below}")
    names = ",".join(f"x{cell}" for cell in first.split(","))
    expected = np.loadtxt(io.StringIO(f"{first}\n{below}"), delimiter=",", ndmin=2).tolist()
    assert matrix(f"{names}\n{first}\n{below}") == expected
    assert matrix(f"{names}\n{below}") == expected[1:]


def test_the_last_of_many_numbers_can_show_what_the_mark_means():
    body = "a;b\n" + "1.200;-999.999\n" * 20_000
    assert matrix(body + "0,5;1") == [[1200, -999_999]] * 20_000 + [[0.5, 1]]
    assert matrix(body + "0.125;1") == [[1.2, -999.999]] * 20_000 + [[0.125, 1]]
    with pytest.raises(InputError, match="row 20002, column b: 'x' is not a number"):
        matrix(body + "0,5;x")


@pytest.mark.parametrize("rows", [6, 2 * HEAD])
@pytest.mark.parametrize("delimiter", ", \t")
def test_savetxt_keeps_a_design_of_whole_numbers(rows, delimiter):
    design = np.column_stack([np.arange(rows), np.arange(1, rows + 1) % 2])
    np.savetxt(file := io.StringIO(), design, delimiter=delimiter)
    assert matrix(file.getvalue()) == design.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["âge", "°C", "µ±€", "×÷¤§", "ÀÉÎÕÜ", "coding: ascii é"])
def test_what_excel_saves_is_decoded(name, encoding):
    assert contents(table_of(f"{name},y\n1,2\n".encode(encoding))) == {name: [1], "y": [2]}


@pytest.mark.parametrize(("encoding", "name"), [("utf-16-le", "y"), ("cp1250", "šťastný")])
def test_other_encodings_are_refused_until_they_are_named(encoding, name):
    content = f"{name}\n1\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        table_of(content)
    assert contents(table_of(content, encoding=encoding)) == {name: [1]}


@pytest.mark.parametrize("rows", [5, 3 * HEAD])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "index": False}, {"quoting": 1}])
def test_numbers_round_trip_to_the_bit(rows, style):
    rng = np.random.default_rng(rows)
    values = rng.standard_normal((rows, 4)) * 10.0 ** rng.integers(-300, 300, (rows, 4))
    assert matrix(pd.DataFrame(values).to_csv(**style)) == values.tolist()


@pytest.mark.parametrize(
    "cell",
    ["nan", "-Inf", "1_0", "0x1", "1d2", "1e", "TRUE", '"1,5"', '"7"', "1e3", "+.5", "2.", " 2 ", "1.200", '"1\n"', ""],
)
def test_a_cell_means_the_same_whether_or_not_pandas_takes_its_column(cell):
    plain, odd = (table_of(f"u,v\n3,{first}\n\n5,6\n7,{cell}\n8,9\n").columns[1] for first in ("-4", "−4"))
    np.testing.assert_array_equal(plain.values, odd.values)
    assert plain.words == odd.words


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.text('01.,;\t "\nax-#', max_size=30), st.sampled_from([None, "a", "1"]))
def test_any_text_gives_a_table_or_a_message(text, response):
    try:
        table = table_of(text, response=response)
    except InputError as error:
        assert "x.csv" in str(error)  # noqa: PT017
    else:
        assert {len(column.values) for column in table.columns} == {len(table.rows)} != {0}


def test_text_columns_and_numeric_names_survive():
    table = table_of('"weight, kg",2019,2020,group\n1,2,3,"a, b"\n4,NA,6,None\n7,8,9,\n', response="2020")
    assert [column.name for column in table.columns] == ["weight, kg", "2019", "2020", "group"]
    assert table.column("GROUP", "predictor").words == {0: "a, b", 1: "None"}
    assert table.columns[1].missing.tolist() == [False, True, False]


@pytest.mark.parametrize("response", [None, "1951"])
@pytest.mark.parametrize("text", ['"1951","1956"\n45,60\n21,29\n', '"1951" "1956"\n"Asia" 45 60\n"Europe" 21 29\n'])
def test_numerals_that_r_quotes_are_names(text, response):
    table = table_of(text, response=response)
    assert {column.name: column.values.tolist() for column in table.columns} == {"1951": [45, 21], "1956": [60, 29]}


@pytest.mark.parametrize("text", ["1990,2000\n1991,2004\n", '"1990","2000"\n"1991","2004"\n'])
def test_years_above_years_are_data(text):
    assert matrix(text) == [[1990, 2000], [1991, 2004]]


@pytest.mark.parametrize(
    "first", ["a,1.5,2.1", "z,1.5,2.1", "z,1,2", "a,0,1", "z,?,3", "z,l.5,3", "z,oops,2.1", "z,1990,3", "New York,1,3"]
)
@pytest.mark.parametrize("separator", ", ")
def test_no_response_makes_a_header_of_the_first_row_of_data(first, separator):
    text = f"{first}\nb,2.7,3.9\na,3.1,3.6\nb,4.8,6.4\n".replace(",", separator)
    for response in ("2", "3", "y", first.split(",")[-1]):
        with suppress(InputError):
            assert table_of(text, response=response).rows == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("10,20\n1,2\n", {"header": True}, {"10": [1], "20": [2]}),
        ("0,1,2\n1.5,2.5,3.5\n", {"header": False}, {"1": [0, 1.5], "2": [1, 2.5], "3": [2, 3.5]}),
        ("dose,5\nlow,1.5\n", {"header": True}, {"dose": ["low"], "5": [1.5]}),
        ("land,2019,2020\nPeru,1,2\n", {"response": "2020"}, {"land": ["Peru"], "2019": [1], "2020": [2]}),
        ("a:b\n1:2\n", {"sep": ":"}, {"a": [1], "b": [2]}),
        ("a;b\n1,200;3\n", {"decimal": ","}, {"a": [1.2], "b": [3]}),
        ("a;b\n1,200;3\n", {"decimal": "."}, {"a": [1200], "b": [3]}),
        ("1,5\n2,05\n", {"decimal": ","}, {"1": [1.5, 2.05]}),
        ("1,5\n2,05\n", {"sep": ","}, {"1": [1, 2], "2": [5, 5]}),
        ("g,y\nNA,1\nEU,2\n", {"na": ("-",)}, {"g": ["NA", "EU"], "y": [1, 2]}),
        ("g,y\nno,1\n?,2\n", {}, {"g": ["no", "?"], "y": [1, 2]}),
        ("g,y\nno,1\n?,2\n", {"na": ("?",)}, {"g": ["no"], "y": [1, 2]}),
        ("y\n1\n?\n", {}, {"y": [1, np.nan]}),
        ("y\n1\n-99.0\n", {"na": ("-99",)}, {"y": [1, np.nan]}),
        ("y\n−1\n-99.0\n", {"na": ("-99",)}, {"y": [-1, np.nan]}),
        ("2,2\na,b\n1,3\n", {"skip": 1}, {"a": [1], "b": [3]}),
        ("rownames,y\n7,1.5\n", {}, {"y": [1.5]}),
        ('a b c\n1.5  2\t"u v"\n3  4\t"w"\n', {}, {"a": [1.5, 3], "b": [2, 4], "c": ["u v", "w"]}),
        ("1.5\t2\n3\t\t4\n5\t6\n", {}, {"1": [1.5, 3, 5], "2": [2, 4, 6]}),
    ],
)
def test_options_settle_what_is_guessed(text, options, expected):
    np.testing.assert_equal(contents(table_of(text, **options)), expected)


@pytest.mark.parametrize("last", ["7,8", "7,8,9,10", '"7,8",9'])
def test_a_row_of_another_width_is_found_far_down(last):
    with pytest.raises(InputError, match=f"row {2 * HEAD + 2} has . cells"):
        table_of("a,b,c\n" + "1,2,3\n" * 2 * HEAD + last)


def test_a_sheet_may_have_a_title_margins_and_empty_neighbours():
    rows = [["Results"], [], ["y", "age", "bmi"], *VALUES, [], [1.234, 1e-7, 1 / 3]]
    content = workbook(notes=[["Read me"]], data=[[None, *row] for row in rows])
    assert read_matrix("X.XLSX", content).tolist() == [*VALUES, [1.234, 1e-7, 1 / 3]]


def test_a_sheet_keeps_its_own_row_numbers():
    with pytest.raises(InputError, match="row 4, column b: 'x' is not a number"):
        read_matrix("x.xlsx", workbook(data=[[], ["a", "b"], [1, 2], [3, "x"], [4, 5]]))


def test_an_empty_cell_in_a_sheet_of_one_column_is_missing():
    with pytest.raises(InputError, match="row 3, column a: the value is missing"):
        read_matrix("x.xlsx", workbook(data=[["a"], [1], [], [2]]))


def test_several_sheets_of_numbers_need_a_choice():
    content = workbook(first=[["a"], [1]], second=[["b"], [2]])
    with pytest.raises(InputError, match="several sheets: first, second"):
        read_matrix("x.xlsx", content)
    assert read_table("x.xlsx", content, Options(sheet="Second")).columns[0].values.tolist() == [2]


def test_npy_holds_a_vector_or_a_matrix():
    assert read_matrix("x.npy", saved(np.asfortranarray(VALUES))).tolist() == VALUES
    assert read_matrix("x.npy", saved(np.arange(3, dtype=">i2"))).tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", saved(np.array([{}], dtype=object)), "Save an array of numbers"),
        ("x.npy", saved(np.ones(9))[:-8], "Save an array of numbers"),
        ("x.npy", b"", "Save an array of numbers"),
        ("x.npy", saved(np.ones((2, 2, 2))), "real vector or matrix"),
        ("x.npy", saved(np.ones(2, dtype=complex)), "real vector or matrix"),
        ("x.npy", saved(np.array([[1, 2], [3, np.nan]])), "row 2, column 2"),
        ("x.xlsx", CLEAN.encode(), "as a spreadsheet"),
    ],
    ids=range(7),
)
def test_binary_files_that_hold_no_matrix_are_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read_matrix(name, content)
