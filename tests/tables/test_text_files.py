"""A table as people save it reads as the clean one, or fails with the cause."""

import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf.errors import BadRowError
from fastclf.tables import ColumnError, Selection, Table, TableError

SELECTION = Selection(numbers=["x", "Sp. Def"], text=["label"], kept=["id"])
CLEAN = "id,x,Sp. Def,label\n0000123,1,2.5,NA\n007,-3,1234.25,01\n008,1,0.125,é\n"
ROWS = [(1, 2.5, "NA", "0000123"), (-3, 1234.25, "01", "007"), (1, 0.125, "é", "008")]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",").replace("Sp,", "Sp.")
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN.replace("id", '"id"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf translated twice": CLEAN.replace("\n", "\r\r\n"),
    "a line break in a name": CLEAN.replace("Sp. Def", '"Sp.\nDef"'),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "grouped thousands": SEMICOLONS.replace("1234", "1.234"),
    "title": 'Scores; 2024, "final"\nlabel\n\n' + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "names": CLEAN.replace("id,x,Sp. Def,label", " ID , X,sp.  def ,Label\xa0"),
    "padded numbers": CLEAN.replace(",1,", ", 1 ,"),
    "a space after each separator": CLEAN.replace(",", ", "),
    "spaces, then quotes": CLEAN.replace(",", ", ").replace("NA", '"NA"'),
    "truth values": CLEAN.replace(",1,", ",True,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def read(path, columns=SELECTION, **options):
    with Table([path], columns.names, **options) as table:
        return [
            row
            for chunk in table.chunks(columns)
            for row in pl.DataFrame([*chunk.numbers, *chunk.text, *chunk.kept]).rows()
        ]


@pytest.mark.parametrize("chunk_bytes", [7, 1000])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_read_as_the_clean_one(save, form, chunk_bytes):
    assert read(save(SAVED[form]), chunk_bytes=chunk_bytes) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(save, encoding):
    path = save(gzip.compress(CLEAN.encode(encoding)), "data.csv.gz")
    assert read(path, encoding=encoding) == ROWS
    with pytest.raises(TableError, match=r"data\.csv\.gz: is not utf-8 text.*--encoding"):
        read(path)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), (";", "."), ("\t", ",")])
def test_the_first_decimal_may_come_late(save, separator, mark):
    path = save(f"x{separator}y\n" + f"1{separator}2\n" * 5000 + f"1{mark}5{separator}2\n")
    assert read(path, Selection(["x", "y"]), chunk_bytes=4096) == [(1, 2)] * 5000 + [(1.5, 2)]


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma"), [("x;y\n1.234;2\n", 1.234, 1234), ("x\ty\n1,234\t2\n", 1234, 1.234)]
)
def test_an_ambiguous_mark_is_asked_about(save, text, by_point, by_comma):
    path, columns = save(text), Selection(["x", "y"])
    with pytest.raises(TableError, match=r"row 2, column 'x' holds '1.234'.*--decimal"):
        read(path, columns)
    assert read(path, columns, decimal=".") == [(by_point, 2)]
    assert read(path, columns, decimal=",") == [(by_comma, 2)]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("Title\nx,y\n1,2\n\n3,oops\n", BadRowError, "row 5, column 'y' holds 'oops'"),
        ('x,y,z\n1,2,"a\nb"\n,,c\n', BadRowError, "row 3, column 'x' is empty"),
        ("x,y\n1,inf\n", BadRowError, "row 2, column 'y' holds 'inf'"),
        ("x,y\n1,2\n3\n", BadRowError, "row 3, column 'y' is empty"),
        ("x,y,z\n1,2,a\n1,5,2,a\n", BadRowError, "row 3, more cells than the header's 3"),
        ("x;y\n1,5;2,5\n1.234;2\n", BadRowError, "row 3, column 'x' holds '1.234'.*--decimal"),
        ('x,y,z\n1,2,a\n1,2,"b\n1,2,c\n', TableError, "row 3 never ends"),
        ('x,y,z\n1,1,a\n2,2,"two\n3,3,"three"\n', TableError, "row 3 opens a double quote"),
        ('x,y,z\n1,1,"urgent\n' + "2,2,b\n" * 900 + '3,3,a 12" pipe\n', TableError, "row 2 opens a"),
        ('x\ty\tz\n1\t1\t"big\n2\t2\tb\n3\t3\t5 ft 3"\n', TableError, "row 2 opens a .* whole rows"),
        ('x\tz\ty\n1\t"big\t1.5\n\nNA\t5 ft 3"\t3\n', TableError, "row 2 opens a .* whole rows"),
        ('z,x,y\r\na,1,1\r\n"b,2,2\r\nc",3,3\r\n', TableError, "row 3 opens a .* whole rows"),
        ('x,y\ra,"b\rc,d"\r', TableError, "row 2 opens a .* whole rows"),
        ('x,y,z\n1,2,"big,\n3,4,ok,\n7,8,5 ft 3",\n', TableError, "row 2 opens a .* whole rows"),
        ('x\ty\tz\tw\n1\t2\t"big\n3\t4\tok\n7\t8\t5 ft 3"\n', TableError, "row 2 opens a .* whole rows"),
        (
            "n,x,y,z\n" + "7,1,2,a\n" * 300 + 'A1,1,2,"b\nA2,3,4,c"\n',
            TableError,
            "row 302 opens a .* whole rows",
        ),
        ('x\ty\tz\na\tb\t"c\nd\te\nd\te\tf\nd\te\tf"\n', TableError, "row 2 opens a .* whole rows"),
        ('x,y,z\n1,2,"big\n<5,4,5 ft 3"\n', TableError, "row 2 opens a .* whole rows"),
        ('x,y,z\n1,2,"big, red\n7,8,5 ft 3"\n', TableError, "row 2 opens a .* whole rows"),
        ('z,x,y,w\n"a,1,2" b,3,4\n', TableError, "row 2 opens a double quote that closes in the middle"),
        ('x,y,"z\n1,2,a\n3,4,b"\n5,6,c\n', TableError, "row 1 opens a double quote"),
        ('x,y,"z,w\n1,2,a,b\n3,4,c,d"\n', TableError, "row 1 opens a double quote"),
        ('x,y,"z\na,b\n', TableError, "row 1 opens a double quote"),
        ("1,2\n3,4\nx,y\n", TableError, "line 1 is a row of data, above the header in row 3"),
        ("Title\n-1,2,a\nx,y,z\n3,4,b\n", TableError, "line 2 is a row of data"),
        ("x,y,z\n1,2,a\n3,4,b\0\0\0\0c\n", TableError, "row 3 holds a zero byte"),
        ("x,y\n1,2\n3,4\r5,6\n", TableError, "row 3 has a line break of another kind"),
        ('"x"\t"y"\n"1"\t5\t6\n"2"\t7\t8\n', TableError, "the header is one cell shorter .*write.table"),
        ("x,y\nMazda,5,\nFiat,7,8\n", TableError, "the header is one cell shorter .*write.table"),
        ("Title\nx;z\n1;2\n", ColumnError, "has no column 'y'; it has 'x', 'z'"),
        ("x,y,x\n1,2,3\n", ColumnError, "columns 1 and 3 are both named 'x'"),
        ("\n\n", TableError, "is empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
@pytest.mark.parametrize("chunk_bytes", [5, 1000])
def test_errors_say_where(save, text, error, message, chunk_bytes):
    with pytest.raises(error, match=rf"data\.csv: {message}") as raised:
        read(save(text), Selection(["x", "y"]), chunk_bytes=chunk_bytes)
    assert "\n" not in str(raised.value)


def test_the_decimal_mark_may_not_change_halfway(save):
    path = save("x\ty\n" + "1.234\t2\n" * 50 + "1,5\t2\n")
    with pytest.raises(BadRowError, match=r"row 52, column 'x' holds '1,5'.*--decimal"):
        read(path, Selection(["x", "y"]), chunk_bytes=8)


def test_spaces_in_names_do_not_strip_cells(save):
    assert read(save("x, y, id\n1,2, a \n"), Selection(["x"], kept=["id"])) == [(1, " a ")]


def test_inch_marks_do_not_join_rows(save):
    path = save('x,name\n1,5" nail\n2,"a,b"\n3,6" nail\n')
    assert read(path, Selection(["x"], ["name"])) == [(1, '5" nail'), (2, "a,b"), (3, '6" nail')]


@pytest.mark.parametrize("chunk_bytes", [5, 1000])
@pytest.mark.parametrize("note", ["Flat 2\n12, Main St, Leeds", "Total\n42\n\nend", "a\n,,\nb"])
def test_a_cell_with_line_breaks_is_one_cell(save, note, chunk_bytes):
    path = save(f'Report,2024,\nx,y,note\n1,2,"{note}"\n3,4,"Big" Joe\n')
    assert read(path, Selection(["x"], ["note"]), chunk_bytes=chunk_bytes) == [(1, note), (3, "Big Joe")]


@pytest.mark.parametrize("cell", ["a" * 200_000, '"' + "a,\n" * 70_000 + '"'], ids=["bare", "quoted"])
def test_a_long_cell_beside_an_inch_mark(save, cell):
    path = save(f'x,y,note\n1,2,{cell}\n3,4,5" nail\n')
    assert read(path, Selection(["x"], ["note"])) == [(1, cell.strip('"')), (3, '5" nail')]


def test_letter_case_tells_apart_otherwise_equal_names(save):
    assert read(save("x,X\n1,2\n"), Selection(["X", "x"])) == [(2, 1)]


def test_flagged_rows_keep_their_place_and_give_harmless_reasons(save):
    columns = Selection(["=x"], ["label"], ["=x"])
    path = save("=x,label\n01,a\n\x1b[31m,a\n2, \n")
    (chunk,) = Table([path], columns.names).chunks(columns, flag_bad_rows=True)
    assert chunk.numbers["=x"].to_list() == [1, None, 2]
    assert chunk.kept["=x"].to_list() == ["01", "\x1b[31m", "2"]
    assert chunk.reasons[0] is None
    assert chunk.reasons[1].startswith(r"column '=x' holds '\x1b[31m'")
    assert chunk.reasons[2].startswith("column 'label' is empty")


def test_missing_numbers_can_be_allowed(save):
    columns = Selection(["x", "y"], allow_missing=True)
    assert read(save("x,y\nNA,1\n,2\n"), columns) == [(None, 1), (None, 2)]
    with pytest.raises(BadRowError, match="'oops'"):
        read(save("x,y\noops,1\n"), columns)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.floats(-1e9, 1e9), st.text('a ,;"\n\té', min_size=1)), max_size=8),
    separator=st.sampled_from(",\t"),
    chunk_bytes=st.integers(1, 200),
)
def test_reads_what_the_csv_module_writes(tmp_path_factory, rows, separator, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("x", "note"), *rows])
    path = tmp_path_factory.mktemp("random") / "data.csv"
    path.write_bytes(text.getvalue().encode())
    assert read(path, Selection(["x"], kept=["note"]), chunk_bytes=chunk_bytes) == rows


@pytest.mark.parametrize("note", ["Hi Bob,\nthanks, Al", "sizes:\n8, 10, 12", "Paid\n1,250, in cash"])
@pytest.mark.parametrize("others", [(1, 2), ("Oslo", "Bern")], ids=["numbers", "text"])
@pytest.mark.parametrize("place", range(3))
def test_prose_with_line_breaks_is_one_cell(save, note, others, place):
    columns = [("x", [others[0]]), ("y", [others[1]])]
    columns.insert(place, ("note", [note]))
    assert read(save(pl.DataFrame(dict(columns)).write_csv()), Selection(text=["note"])) == [(note,)]
