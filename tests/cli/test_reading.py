import gzip

import pytest

from knnspark.cli.cells import TextOptions, Use
from knnspark.cli.reading import Source
from knnspark.errors import DataError

USES = {"x": Use.FEATURE, "kind": Use.CLASS}
CLEAN = "id,x,kind\n00123,1.5,a\nNA,2000,b\n"
ROWS = [{"id": "00123", "x": 1.5, "kind": "a"}, {"id": "NA", "x": 2000.0, "kind": "b"}]


@pytest.fixture
def read(spark, tmp_path):
    def read(files, uses=USES, where=None, path=None, **options):
        if not isinstance(files, dict):
            files, path = {"rows.csv": files}, "rows.csv"
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        path = str(tmp_path / (path or ""))
        source = Source.find(spark, "--stored", path, None, TextOptions(**options))
        return [row.asDict() for row in source.read(spark, uses, where).rows.collect()]

    return read


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN, {}),
        ('\ufeff"id";"x";"kind"\r\n"00123";1.5;a\r\n\r\n;;\r\nNA;2000;b', {}),
        ("\nid, x, kind\n00123, 1.5, a \nNA, 2e3, b\n  \n", {}),
        ("\r\n,id,x,kind,,\r\n0,00123,1.5,a,,a note\r\n1,NA,2000,b,,\r\n", {}),
        ("id\tx\tkind\n00123\t1,5\ta\nNA\t2.000\tb\n", {"decimal": ","}),
        ('x,kind,id\r\n1.5,a,00123\n2000,b,"NA"\r\n\r\n', {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.encode("utf-16"), {"charset": "utf-16"}),
    ],
    ids=["clean", "windows", "padded", "margins", "decimal commas", "mixed", "mac", "utf-16"],
)
def test_csv_as_people_save_it_reads_as_the_clean_file(read, data, options):
    assert read(data, **options) == ROWS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Stores in May\n" + CLEAN, "starts with 'Stores in May'"),
        ("id,x,x,kind\n1,2,3,a\n", "'x' 2 times"),
        ("id,y,kind\n1,2,a\n", "no column 'x'"),
        (CLEAN + "7,1,5,a\n", "'7,1,5,a' does not have the header's 3 cells"),
        (CLEAN + "7,1\n", "'7,1' does not have the header's 3 cells"),
        (CLEAN + '7,1,"a\n8,2,b\n9,3,b\n', "quote that is not closed"),
        (CLEAN + '"7 \\" nail",1,a\n', "must be doubled"),
        (CLEAN + "7,n/a,a\n", "Column 'x' holds 'n/a'.*--null"),
        ("id;x;kind\n1;1,5;a\n", "'1,5'.*--decimal"),
        ("id;x;kind\n1;1.500;a\n2;20;a\n", "'1.500'.*--decimal"),
        ("id,x,kind\ncafé,1,a\n".encode("cp1252"), "--charset"),
        ((CLEAN + f"{'0' * 1000},1,a\n" * 300 + "café,1,a\n").encode("cp1252"), "--charset"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_csv_that_could_be_misread_is_refused_with_the_cause(read, data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_quoted_cells_keep_their_text(read):
    [row] = read('id,x,kind\n" say ""hi"",\nC:\\",1,a\n')
    assert row["id"] == ' say "hi",\nC:\\'


def test_na_is_a_gap_among_numbers_and_in_text_only_when_asked(read):
    data = "id,x,kind\nNA,NA,NA\n,1,EU\n"
    assert [list(row.values()) for row in read(data)] == [["NA", None, "NA"], [None, 1.0, "EU"]]
    assert list(read(data, null=["NA"])[0].values()) == [None, None, None]


def test_classes_are_whole_numbers_unless_that_would_change_one(read):
    uses = {"n": Use.CLASS, "code": Use.CLASS, "flag": Use.FEATURE}
    rows = read("n,code,flag\n1,01,TRUE\n2.0,1,false\nNA,2,\n", uses)
    assert [list(row.values()) for row in rows] == [
        [1, "01", True],
        [2, "1", False],
        [None, "2", None],
    ]


def test_where_compares_numbers_as_numbers_and_codes_as_text(read):
    data = "id,size,x,kind\n007,9,1,a\n007,10.50,1,a\n7,11,1,a\n007,NA,junk,a\n"
    [row] = read(data, where="size > 10 and id = '007'")
    assert row["size"] == "10.50"


def test_a_folder_is_matched_by_column_name(read):
    files = {
        "shop=007/a [1].csv": "id,x,kind\n00123,1.5,a\n",
        "shop=008/b.csv.gz": gzip.compress(b"kind;id;x\nb;NA;2000\n"),
        "shop=008/empty.csv": "",
        "_SUCCESS": "",
    }
    assert read(files) == [ROWS[0] | {"shop": "007"}, ROWS[1] | {"shop": "008"}]


def test_files_with_different_columns_are_refused_by_name(read):
    with pytest.raises(DataError, match=r"a\.csv and .*b\.csv .* 'extra'"):
        read({"a.csv": CLEAN, "b.csv": "id,x,kind,extra\n1,2,a,3\n"})


def test_a_pattern_picks_files(read):
    assert read({"may.csv": CLEAN, "notes.txt": "hello"}, path="*.csv") == ROWS


def test_json_lines_keep_their_own_types(read):
    data = '{"id": "00123", "x": 1.5, "kind": "1"}\n\n{"kind": "2", "x": "2000", "id": "NA"}\n'
    assert read({"rows.jsonl": data}) == [ROWS[0] | {"kind": "1"}, ROWS[1] | {"kind": "2"}]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({"a.jsonl": '{"x": 1, "kind": "a"}\n{"x": 2,\n'}, None, """'{"x": 2,' is not a whole"""),
        ({"a.parquet": CLEAN}, None, "read as Parquet"),
        ({}, "absent", "no such file"),
        ({"_delta_log/0.json": "{}", "day=1/a.parquet": ""}, None, "Delta table"),
        ({"_delta_log/0.json": "{}", "day=1/a.parquet": ""}, "day=*/*.parquet", "Delta table"),
    ],
)
def test_unreadable_input_is_named(read, files, path, message):
    with pytest.raises(DataError, match=message) as raised:
        read(files, path=path)
    assert "\n" not in str(raised.value)


def test_a_real_spreadsheet_reads_as_the_clean_file(read, public_data):
    clean, saved = (
        read((public_data / f"wholesale_customers{suffix}.csv").read_bytes(), {"Milk": Use.FEATURE})
        for suffix in ("", "_spreadsheet")
    )
    assert len(clean) == 440
    assert saved == clean
