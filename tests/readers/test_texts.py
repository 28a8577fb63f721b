import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from topicbounds import InputError, Preparation, count_texts
from topicbounds.readers.tables.metadata import mark_codes
from topicbounds.readers.texts import texts_of

PLAIN = Preparation(language=None)
TURNS = pd.DataFrame(
    {
        "meeting": ["m1", "m1", "m2", "m1"],
        "part": [1, 1, 1, 2],
        "year": [1990, 1990, 1991, 1990],
        "speaker": list("abab"),
        "text": ["rates rise", "rates fall", "jobs", "policy"],
    }
)


def as_dict(corpus):
    rows = zip(corpus.documents, corpus.counts.toarray(), strict=True)
    return {name: {t: n for t, n in zip(corpus.terms, row, strict=True) if n} for name, row in rows}


def test_a_blank_text_is_named_and_changes_nothing():
    texts = pd.DataFrame({"id": list("abcde"), "text": ["rates", " ", "jobs", "wages", "prices"]})
    metadata = pd.DataFrame({"id": list("edcba"), "x": [5, 4, 3, 2, 1]})
    corpus = count_texts(texts, metadata=metadata)
    without = count_texts(texts.drop(1), metadata=metadata.drop(3))
    assert as_dict(corpus) == as_dict(without)
    assert corpus.metadata.equals(without.metadata)
    assert corpus.metadata["x"].tolist() == [1, 3, 4, 5]
    assert corpus.notes == ("Left out because they are blank: 'b'.",)


def test_stop_words_alone_are_listed_with_the_reason():
    corpus = count_texts(["rates", "it is the", None], metadata=pd.DataFrame({"x": [1, 2, 3]}))
    assert corpus.documents == ("0",)
    assert "only stop words or dropped terms: '1'" in corpus.notes[0]
    assert "blank: '2'" in corpus.notes[1]


def test_a_blank_row_of_a_single_column_keeps_its_place(tmp_path):
    frame = pd.DataFrame({"text": ["rates, then; jobs", None, "wages"]})
    frame.to_csv(tmp_path / "texts.csv", index=False)
    for source in (frame, tmp_path / "texts.csv"):
        assert count_texts(source).documents == ("0", "2")


def test_select_and_merge():
    corpus = count_texts(TURNS, PLAIN, select={"part": 1}, merge="meeting")
    assert as_dict(corpus) == {"m1": {"rates": 2, "rise": 1, "fall": 1}, "m2": {"jobs": 1}}
    assert corpus.metadata["year"].tolist() == [1990, 1991]
    assert "'speaker'" in corpus.notes[0]
    assert count_texts(TURNS, merge=["meeting", "part"]).documents == ("m1_1", "m2_1", "m1_2")


def test_repeated_ids():
    assert count_texts(TURNS).documents == ("0", "1", "2", "3")
    with pytest.raises(InputError, match="repeat: 'm1'"):
        count_texts(TURNS, id_column="meeting")


def test_paragraphs_inherit_metadata():
    texts = {"a": "rates\nrise\r\n\r\nthe\n \njobs", "b": "wages"}
    metadata = pd.DataFrame({"id": ["b", "a"], "x": [2, 1]})
    corpus = count_texts(texts, split="paragraphs", metadata=metadata)
    assert corpus.documents == ("a#1", "a#3", "b#1")
    assert corpus.metadata[["document", "x"]].to_numpy().tolist() == [["a", 1], ["a", 1], ["b", 2]]


def test_token_lists_are_taken_as_they_are():
    corpus = count_texts([["The", "New York", "a"], [], ["a"]])
    assert as_dict(corpus) == {"0": {"The": 1, "New York": 1, "a": 1}, "2": {"a": 1}}
    assert corpus.labels.language is None


@pytest.mark.parametrize("kind", ["csv.gz", "tsv", "xlsx", "dta", "parquet", "jsonl.xz"])
def test_table_formats(tmp_path, kind):
    frame = pd.DataFrame({"id": ["007", "8", "9"], "text": ['"Café," he\n\tsaid; x', "", "jobs"]})
    path = tmp_path / f"texts.{kind}"
    {
        "csv.gz": lambda: frame.to_csv(path, index=False),
        "tsv": lambda: frame.to_csv(path, index=False, sep="\t"),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "dta": lambda: frame.to_stata(path, write_index=False, version=118),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl.xz": lambda: frame.to_json(path, orient="records", lines=True),
    }[kind]()
    assert as_dict(count_texts(path)) == {"007": {"café": 1, "said": 1}, "9": {"job": 1}}


def test_quotation_marks_in_an_unquoted_tsv(tmp_path):
    (tmp_path / "texts.tsv").write_text('id\ttext\na\t"Rates rise\nb\t"Jobs" grow\n')
    assert count_texts(tmp_path / "texts.tsv").lengths.tolist() == [2, 2]


def test_a_long_cell_is_read_whole_but_one_cut_by_excel_is_refused(tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "text": ["jobs", "rates\n\trise " * 20_000]})
    frame.to_csv(tmp_path / "texts.csv", index=False)
    assert count_texts(tmp_path / "texts.csv").lengths.tolist() == [1, 40_000]
    frame.assign(text=frame["text"].str[:32_767]).to_excel(tmp_path / "cut.xlsx", index=False)
    with pytest.raises(InputError, match=r"cut\.xlsx.*line 3.*Excel"):
        count_texts(tmp_path / "cut.xlsx")


def test_a_folder_of_texts_and_pdfs(tmp_path):
    (tmp_path / "1990").mkdir()
    (tmp_path / "1990/a.txt").write_bytes("café prices".encode("cp1252"))
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"jobs"))
    (tmp_path / "notes.docx").touch()
    page = Figure()
    page.text(0.1, 0.5, "wages grow")
    page.savefig(tmp_path / "c.pdf")
    corpus = count_texts(tmp_path, PLAIN)
    assert as_dict(corpus) == {
        "1990/a": {"café": 1, "prices": 1},
        "b": {"jobs": 1},
        "c": {"wages": 1, "grow": 1},
    }
    assert "notes.docx" in corpus.notes[0]


def test_scanned_and_truncated_pdfs(tmp_path):
    page, path = Figure(), tmp_path / "scan.pdf"
    page.figimage(np.eye(50))
    page.savefig(path)
    with pytest.raises(InputError, match=r"scan\.pdf.*OCR"):
        count_texts(tmp_path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=r"scan\.pdf.*truncated"):
        count_texts(tmp_path)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (TURNS, {"text_column": "txt"}, "Did you mean 'text'"),
        (TURNS.drop(columns="text"), {}, "Name the column of texts"),
        (TURNS, {"select": {"part": 3}}, "no texts"),
        (["the", "of"], {}, "2 as stop words"),
        (["rates"], {"merge": "meeting"}, "table"),
        ([[1, 2]], {}, "strings"),
    ],
)
def test_refusals(texts, options, message):
    with pytest.raises(InputError, match=message):
        count_texts(texts, **options)


@pytest.mark.parametrize(("section", "terms"), [(1, 200), (2, 150)])
def test_the_fomc_tables_are_rebuilt_exactly(shared, section, terms):
    folder = shared / "data/fomc"
    exclude = (folder / "extra_stop_stems.txt").read_text().split()
    settings = Preparation(tokenized=True, exclude=exclude, max_terms=terms)
    corpus = count_texts(
        folder / "turns.csv.gz", settings, select={"section": section}, merge="meeting"
    )
    theirs = pd.read_csv(folder / f"fomc{section}_counts.csv", index_col=0).sort_index(axis=1)
    assert (corpus.documents, corpus.terms) == (tuple(theirs.index), tuple(theirs.columns))
    assert np.array_equal(corpus.counts.toarray(), theirs)


def test_one_text_file_with_a_document_on_each_line(tmp_path):
    (tmp_path / "all.txt").write_text("rates rise\njobs, jobs, wages\n")
    assert as_dict(count_texts(tmp_path / "all.txt", PLAIN, split="lines")) == {
        "all#1": {"rates": 1, "rise": 1},
        "all#2": {"jobs": 2, "wages": 1},
    }


@pytest.mark.parametrize("text", ["id,text\na,rates\nb,jobs\n", "id\ttext\na\trates\nb\tjobs\n"])
def test_a_table_called_txt_is_still_a_table(tmp_path, text):
    (tmp_path / "all.txt").write_text(text)
    assert as_dict(count_texts(tmp_path / "all.txt", PLAIN)) == {
        "a": {"rates": 1},
        "b": {"jobs": 1},
    }


def test_a_first_text_is_never_taken_for_the_header(tmp_path):
    (tmp_path / "t.csv").write_text("a,prices rise and fall\nb,jobs are scarce now\n")
    with pytest.raises(InputError, match="Line 1 looks like a text"):
        count_texts(tmp_path / "t.csv")


def test_a_row_of_units_costs_no_ids(tmp_path):
    (tmp_path / "t.csv").write_text("name,rate,text\n,%,\na,1,rates\nb,2,jobs\n")
    corpus = count_texts(tmp_path / "t.csv")
    assert corpus.metadata["rate"].to_dict() == {"a": 1, "b": 2}


def test_metadata_may_name_files_with_their_extensions(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("rates")
    metadata = pd.DataFrame({"file": ["b.txt", "a.txt"], "x": [2, 1]})
    assert count_texts(tmp_path, metadata=metadata).metadata["x"].to_dict() == {"a": 1, "b": 2}


STRAY = [
    "id,side,text",
    "a,l,rents",
    'b,r,"rates rise',
    "c,l,jobs",
    "d,r,fares",
    'e,l,pipes of 12"',
]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: text.replace(",jobs", "").replace(",", "\t"),
        lambda text: text.replace("\n", ",1\n"),
    ],
    ids=["plain", "spaced", "semicolons", "a short row", "a later column"],
)
def test_stray_quotation_marks_swallow_no_rows(tmp_path, change):
    text, path = change("\n".join(STRAY) + "\n"), tmp_path / "t.csv"
    path.write_bytes(text.encode())
    with pytest.raises(InputError, match=r"lines 3 to 6.*remove them"):
        count_texts(path)
    path.write_bytes(text.replace('"', "").replace("c\tl\n", "c\tl\tjobs\n").encode())
    assert count_texts(path).documents == tuple("abcde")


def test_quotation_marks_that_the_file_explains(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("\n".join(STRAY).replace(",", "\t"))
    assert count_texts(path).documents == tuple("abcde")
    path.write_text("\n".join(line.split(",")[2] for line in STRAY))
    assert "one row of lines 3 to 6 of t.csv" in count_texts(path).notes[0]
    path.write_text('id,text\na,"Rates rise\nand jobs, too"\n')
    assert count_texts(path).notes == ()
    path.write_text('id,text\na,"Rates rise\nby 1,000"\nb,"Jobs\ngrow"\n')
    assert count_texts(path).documents == ("a", "b")


@pytest.mark.parametrize(
    ("text", "documents"),
    [("text\nrates\n\njobs\nwages\n\n", "023"), ("text\r\r\nrates\r\r\njobs\r\r\n", "01")],
)
def test_a_blank_line_of_a_single_column_is_a_row(tmp_path, text, documents):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert count_texts(tmp_path / "t.csv").documents == tuple(documents)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "我们 国家 物价 工资 就业 银行 发展 问题"),
        ("cp949", "우리 나라 물가 임금 고용 은행 발전 문제"),
        ("cp1251", "наша страна цены зарплата занятость банки"),
        ("cp1250", "wzrost płac będzie niższy niż się spodziewał rząd"),
        ("cp1250", "příští rozpočet zvýší důchody ale sníží daně"),
        ("cp1254", "işsizlik düştü ve değişen eğitim giderleri yükseldi"),
        *(("cp1252", name) for name in ("peña", "genève", "tromsø", "naïve", "hélène")),
        ("cp1252", "café prix salaires crédit"),
    ],
)
def test_code_pages(tmp_path, encoding, text):
    (tmp_path / "t.csv").write_bytes(f"id,text\na,{text}\n".encode(encoding))
    guessed, stated = (count_texts(tmp_path / "t.csv", PLAIN, encoding=e) for e in (None, encoding))
    assert set(guessed.terms) == set(stated.terms) == set(text.split())
    assert (len(guessed.notes), len(stated.notes)) == (1, 0)
    for wrong, message in (("ascii", "not readable text"), ("klingon", "no encoding")):
        with pytest.raises(InputError, match=message):
            count_texts(tmp_path / "t.csv", encoding=wrong)


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (TURNS, {}, {"3": "policy", "0": "rates rise"}),
        (TURNS, {"select": {"part": 1}, "merge": "meeting"}, {"m1": "rates rise\n\nrates fall"}),
        (
            {"a": "the\n\n<b>Café</b>\n\njobs", "b": ""},
            {"split": "paragraphs"},
            {"a#2": "<b>Café</b>"},
        ),
        ([[], ["New", "York"]], {}, {"1": "New York"}),
    ],
    ids=["rows", "merged", "split", "tokens"],
)
def test_the_raw_texts_of_counted_documents(source, options, expected):
    assert set(expected) <= set(count_texts(source, **options).documents)
    assert list(texts_of(source, expected, **options).items()) == list(expected.items())
    with pytest.raises(InputError, match="no text for 'z'"):
        texts_of(source, ["z"], **options)


def test_only_the_wanted_texts_are_held():
    tracemalloc.start()
    found = texts_of((f"{number} " + "word " * 20_000 for number in range(200)), [150])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["150"].startswith("150 word") and peak < 2e6  # of 2e7


def test_codes_are_for_the_pieces_and_other_tables_for_the_whole_texts():
    codes = pd.DataFrame({"id": ["b#1", "a#2"], "oil": [0, 1]})
    tables = mark_codes([codes, pd.DataFrame({"id": ["b", "a"], "x": [5, 3]})], [["oil"]])
    corpus = count_texts({"a": "tax\ngas", "b": "jobs"}, split="lines", metadata=tables)
    assert corpus.metadata["x"].tolist() == [3, 3, 5]
    assert corpus.metadata["oil"].dropna().to_dict() == {"a#2": 1, "b#1": 0}
