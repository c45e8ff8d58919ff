import pytest

from testyard_base.csv_sheets import Row, SheetError, read_sheet

CLEAN = "name,cpus\nmünchen,4\nb,8\n"


def read(tmp_path, content):
    path = tmp_path / "sheet.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    sheet = read_sheet(path, ["name"], ["cpus"], {"host name": "name"})
    return sheet.parse(lambda row: (row.text("name"), row.count("cpus")))


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n\n")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", " , ")),
        "sep=;\nLab machines, 2nd floor;\n;\nCPUs;Host Name;Notes\n4,0;münchen;a, b\n;;\n8;b",
        '"Name","CPUs"\n"münchen","4"\n# spare\n"Name","CPUs"\n"b","8"\n',
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [("münchen", 4), ("b", 8)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no column name"),
        ("name,host name\na,b\n", "names name more than once"),
        ("Title\nname,cpus\n\na,four\n", "row 4: cpus is 'four'"),
        ("name,cpus\na,4,gpu\n", "row 2: it has more cells than the header"),
        ("cpus,name\n#N/A,a\n", "row 2: cpus is '#N/A'"),
        ("name,cpus\na,1.5\n", "not a whole number"),
        ("name;cpus\na;1.024\n", "not a plain number"),
        ('name,cpus\n"a,4\nb,8\n', "not valid CSV"),
        ("name,cpus\n" + ",1\n" * 30, "and 10 more rows"),
    ],
)
def test_a_bad_sheet_is_refused_with_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(SheetError, match=f"sheet.csv: .*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("text", "delimiter", "value"),
    [
        ("1,234", ",", 1234),
        ("1.234", ",", 1.234),
        ("1.234,5", ";", 1234.5),
        ("1 234", ";", 1234),
        ("2,5", ";", 2.5),
    ],
)
def test_numbers_are_read_as_their_locale_writes_them(text, delimiter, value):
    assert Row(2, {"n": text}, delimiter).amount("n") == value
