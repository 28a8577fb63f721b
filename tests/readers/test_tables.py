import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topicbounds import InputError, count_texts, read_counts, read_model

COUNTS = "meeting,café,null\n1987-08-18,3,1250\n1987-09-22,0,1\n1988-02-10,5,2\n"
METADATA = """meeting,epu,chair,released
1988-02-10,-2.5,José,1994-03-01
1987-08-18,1056.25,Volcker,1993-01-15
1987-09-22,,Greenspan,1993-02-20
"""
EXPECTED = {
    "meeting": ["1987-08-18", "1987-09-22", "1988-02-10"],
    "epu": [1056.25, np.nan, -2.5],
    "chair": ["Volcker", "Greenspan", "José"],
    "released": ["1993-01-15", "1993-02-20", "1994-03-01"],
}


def dates(spelling):
    return lambda text: pd.Series([text]).str.replace(
        r"\d{4}-\d\d-\d\d", lambda found: pd.Timestamp(found[0]).strftime(spelling), regex=True
    )[0]


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def german(text):
    text = text.replace(",", ";").replace("1056.25", "1.056,25").replace("2.5", "2,5")
    return dates("%d.%m.%Y")(text.replace("1250", "1.250"))


CHANGES = {
    "german": german,
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Table 1: meetings\n\n" + text,
    "wide title": lambda text: "Meetings, of the, committee, 1987\n\n" + text,
    "footnote": lambda text: text + "\nSource: the Board\n",
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "margin": each_line(lambda line: f",{line},"),
    "spaces": lambda text: text.replace(",", " , "),
    "old line ends": lambda text: text.replace("\n", "\r"),
    "american dates": dates("%m/%d/%y"),
    "stata": lambda text: dates("%d%b%Y")(text.replace(",,", ",.,")),
    "thousands": lambda text: text.replace("1250", '"1,250"').replace("1056.25", '"1,056.25"'),
    "repeated header": lambda text: text + text.splitlines()[0],
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": lambda text: text.encode("utf-16"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(corpus):
    assert corpus.documents == tuple(EXPECTED["meeting"])
    assert corpus.terms == ("café", "null")
    assert corpus.counts.toarray().tolist() == [[3, 1250], [0, 1], [5, 2]]
    np.testing.assert_equal(corpus.metadata.to_dict("list"), EXPECTED)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_messy_files_give_the_clean_result(tmp_path, change):
    counts = write(tmp_path / "counts.csv", change(COUNTS))
    assert_clean(read_counts(counts, metadata=write(tmp_path / "meta.csv", change(METADATA))))


@pytest.mark.parametrize("kind", ["xlsx", "dta", "parquet", "jsonl", "csv.zip"])
def test_other_table_formats(tmp_path, kind):
    frame, path = pd.DataFrame(EXPECTED), tmp_path / f"meta.{kind}"
    dated = frame.assign(meeting=pd.to_datetime(frame["meeting"]))
    {
        "xlsx": lambda: dated.to_excel(path, index=False, startrow=2, startcol=1),
        "dta": lambda: dated.to_stata(path, write_index=False, version=118),
        "parquet": lambda: dated.set_index("meeting").to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "csv.zip": lambda: frame.to_csv(path, index=False),
    }[kind]()
    counts = write(tmp_path / "counts.csv", COUNTS)
    assert_clean(read_counts(counts, metadata=path))
    write(path, path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match=rf"meta\.{kind}.*truncated"):
        read_counts(counts, metadata=path)


def test_a_cover_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    sheet = book.create_sheet("counts")
    for row in (["id", "x", "y"], [7, 1, 2], [8, 3, 0]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    corpus = read_counts(tmp_path / "book.xlsx")
    assert corpus.documents == ("7", "8")
    assert "Sheet 'counts'" in corpus.notes[0]


def metadata_of(tmp_path, text, ids=("a", "b")):
    counts = pd.DataFrame([[1, 2], [3, 4]], list(ids))
    return read_counts(counts, metadata=write(tmp_path / "meta.csv", text))


def test_column_types(tmp_path):
    frame = metadata_of(tmp_path, "id,stray,flag,gap\na,1.5,TRUE,NA\nb,n.b.,FALSE,2\n").metadata
    assert frame["stray"].tolist() == ["1.5", "n.b."]
    assert frame["flag"].tolist() == [1, 0]
    np.testing.assert_equal(frame["gap"].tolist(), [np.nan, 2])


def test_the_id_column_is_a_column_too(tmp_path):
    years = metadata_of(tmp_path, "year,x\n1991,1\n1990,2\n", ["1990", "1991"])
    assert years.metadata["year"].tolist() == [1990, 1991]
    codes = metadata_of(tmp_path, "code,x\n7,1\n007,2\n", ["007", "7"])
    assert codes.metadata.to_dict("list") == {"code": ["007", "7"], "x": [2, 1]}


def test_row_numbers_from_r_are_not_ids(tmp_path):
    corpus = metadata_of(tmp_path, '"","id","x"\n"1","b",5\n"2","a",6\n')
    assert corpus.metadata["x"].tolist() == [6, 5]


def test_doubtful_values_are_never_read_silently(tmp_path):
    corpus = metadata_of(tmp_path, "id;x;day\na;1,234;01/02/2024\nb;2;03/04/2024\n")
    assert corpus.metadata["day"].tolist() == ["01/02/2024", "03/04/2024"]
    assert "'1,234' was read as 1.234" in corpus.notes[0]
    assert "day or the month first" in corpus.notes[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,x,y\na,1,2\nb,1,2\nc,3", "Line 4 has 2 cells.*truncated"),
        ("id,x,y\na,1,2\nb,1,2\nc", "Line 4 has 1 cells.*truncated"),
        ("id,x,y\na,1,2\nb,1,2,3\nc,1,1\n", "Line 3 has 4 cells"),
        ('id,x,y\na,1,2\n"b,1,2\n', "line 3.*not closed"),
        (gzip.compress(COUNTS.encode())[:-9], "truncated"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), r"Save it as \.xlsx"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=range(8),
)
def test_broken_files(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"counts\.csv: .*{message}"):
        read_counts(write(tmp_path / "counts.csv", content))


def test_wrong_paths(tmp_path):
    write(tmp_path / "counts.csv", COUNTS)
    with pytest.raises(InputError, match=r"Did you mean 'counts\.csv'"):
        read_counts(tmp_path / "count.csv")
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", COUNTS)
        archive.writestr("b.csv", COUNTS)
    with pytest.raises(InputError, match="Unpack"):
        read_counts(tmp_path / "two.zip")


def test_a_category_spelled_two_ways_is_pointed_out(tmp_path):
    (tmp_path / "counts.csv").write_bytes(bz2.compress(COUNTS.encode(), compresslevel=1))
    (tmp_path / "meta.csv").write_text(METADATA.replace("José", "VOLCKER."), "utf-8")
    (note,) = read_counts(tmp_path / "counts.csv", metadata=tmp_path / "meta.csv").notes
    assert "'VOLCKER.' and 'Volcker' count as different" in note


def test_distinct_codes_stay_distinct(tmp_path):
    text = "id,month,sic,price\na,2020.1,01,1.0\nb,2020.10,1,1\n"
    corpus = metadata_of(tmp_path, text)
    assert corpus.metadata.nunique().tolist() == [2, 2, 2, 1]
    assert "'2020.1' and '2020.10' are different groups" in corpus.notes[0]
    users = pd.array([2**60, 2**60 + 1, None], "Int64")
    pq.write_table(pa.table({"id": list("abc"), "user": users}), tmp_path / "meta.parquet")
    corpus = read_counts(pd.DataFrame(np.eye(3), list("abc")), metadata=tmp_path / "meta.parquet")
    assert corpus.metadata["user"].nunique() == 2


@pytest.mark.parametrize(
    ("period", "held"),
    [("ty", [1959, 2000]), ("th", [-1, 80]), ("tq", [-2, 160]), ("tm", [-6, 480])],
)
def test_stata_s_periods_are_the_numbers_that_it_holds(tmp_path, period, held):
    days = pd.to_datetime(["1959-07-01", "2000-01-01"])
    frame = pd.DataFrame({"id": days, "t": days, "day": days})
    kinds = {"id": "tm", "t": period, "day": "td"}
    frame.to_stata(tmp_path / "meta.dta", convert_dates=kinds, write_index=False)
    table = read_counts(pd.DataFrame(np.eye(2), days), metadata=tmp_path / "meta.dta").metadata
    assert table["t"].tolist() == held
    assert table["day"].tolist() == ["1959-07-01", "2000-01-01"]


def test_a_spreadsheet_s_day_numbers_are_pointed_out(tmp_path):
    assert "36526 is 2000-01-01" in metadata_of(tmp_path, "id,date\na,36526\nb,36600\n").notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{\\rtf1\\ansi Prices rose.}", "an RTF document"),
        (b"$FL2@(#) IBM SPSS", "an SPSS file"),
        (gzip.compress(b"X\n\x00\x00\x00\x03"), "an R data file"),
        ("word/document.xml", "a Word document"),
        ("content.xml", "an OpenDocument file"),
    ],
    ids=range(5),
)
def test_a_sound_file_of_another_kind_is_named(tmp_path, content, message):
    if isinstance(content, str):
        with zipfile.ZipFile(tmp_path / "file", "w") as archive:
            archive.writestr(content, "<xml/>")
    else:
        write(tmp_path / "file", content)
    with pytest.raises(InputError, match=f"This is {message}"):
        read_counts(tmp_path / "file")


def test_five_gigabytes_of_blank_lines_are_not_read(tmp_path):
    start = COUNTS.encode()
    path = write(tmp_path / "c.csv.gz", gzip.compress(start) + gzip.compress(b"\n" * 10**7) * 500)
    with pytest.raises(InputError, match="blank lines"):
        read_counts(path)


@pytest.mark.parametrize("size", [3, 256, 600])
def test_a_parquet_file_has_the_ids_that_pandas_gives(tmp_path, size):
    ids = pd.RangeIndex(size, 0, -1, name="id")
    pd.DataFrame({"x": 2 * ids.to_numpy()}, ids).to_parquet(tmp_path / "meta.parquet")
    counts = pd.DataFrame(1, pd.RangeIndex(1, size + 1), ["oil", "tax"])
    counts.to_csv(tmp_path / "counts.csv")
    corpus = read_counts(tmp_path / "counts.csv", metadata=tmp_path / "meta.parquet")
    assert corpus.metadata["x"].tolist() == [2 * int(each) for each in corpus.documents]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("first", [0, 1], ids=["pandas", "R"])
@pytest.mark.parametrize("id_column", [None, "name"])
def test_sorted_metadata_is_not_joined_by_position(tmp_path, kind, first, id_column):
    frame = pd.DataFrame({"x": [5.5, 3.5, 4.5], "name": list("abc")}, range(first, first + 3))

    def joined(table):
        getattr(table, f"to_{kind}")(tmp_path / "meta")
        return read_counts(np.eye(3), metadata=tmp_path / "meta", id_column=id_column)

    shuffled = frame.sort_values("x")
    with pytest.raises(InputError, match=r"out of order.*remove those numbers.*sort the rows"):
        joined(shuffled)
    assert joined(shuffled.sort_index()).metadata["x"].tolist() == [5.5, 3.5, 4.5]
    assert joined(shuffled.reset_index(drop=True)).metadata["x"].tolist() == [3.5, 4.5, 5.5]


def test_a_sorted_frame_s_ids_may_or_may_not_be_the_rows_of_a_matrix():
    frame = pd.DataFrame({"id": [2, 0, 1], "x": [7, 8, 9]})
    with pytest.raises(InputError, match="out of order"):
        read_counts(np.eye(3), metadata=frame)
    assert read_counts(np.eye(3), metadata=frame, id_column="id").metadata["x"].tolist() == [
        8,
        9,
        7,
    ]
    assert read_counts(np.eye(3), metadata=frame[["x"]]).metadata["x"].tolist() == [7, 8, 9]


def test_notes_name_files_without_their_folders(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["id", "x"], ["a", "5%"], ["b", "6%"]):
        book.active.append(row)
    book.create_sheet("more").append([1])
    book.save(tmp_path / "meta.xlsx")
    terms = write(tmp_path / "terms.txt", "term\ncafé\nthé\n".encode("cp1252"))
    counts = write(tmp_path / "counts.tsv", 'id\t0\t1\n"a\t1\t2\nb"\t3\t4\n')
    topics = write(tmp_path / "topics.csv", "term,0,1\nx,0.5,0.2\ny,0.4,0.2\nz,0.1,0.6\n")
    shares = write(tmp_path / "shares.csv", "id,0,1\na,1,\nb,0.5,0.5\n")
    notes = (
        *read_counts(counts, vocabulary=terms).notes,
        *read_model(topics, shares=shares, metadata=tmp_path / "meta.xlsx").notes,
        *count_texts(write(tmp_path / "one.txt", "café prices".encode("cp1252"))).notes,
    )
    text = " ".join(notes)
    assert [each.name for each in tmp_path.iterdir() if each.name not in text] == []
    assert tmp_path.name not in text


def test_a_small_western_file_keeps_its_pound_signs(tmp_path):
    pay = write(tmp_path / "pay.csv", "id,name,pay\na,Zoë,£12.50\nb,José,£950\n".encode("cp1252"))
    counts = write(tmp_path / "counts.csv", "id,x\na,1\nb,2\n")
    assert read_counts(counts, metadata=pay).metadata["pay"].tolist() == [12.5, 950]


def test_a_stated_encoding_holds_where_only_the_end_of_a_long_file_needs_it(tmp_path):
    text = "stray \x1a mark\n" + "plain words\n" * 400_000 + "płace"
    path = write(tmp_path / "t.txt", text.encode("cp1250"))
    assert "płace" in count_texts(path, encoding="cp1250").terms


def test_a_later_column_called_id_wins_over_position(tmp_path):
    table = write(tmp_path / "meta.csv", "x,id\nc,2\na,0\nb,1\n")
    assert read_counts([[1], [2], [3]], metadata=table).metadata["x"].tolist() == list("abc")
