from pathlib import Path

import pytest

from topicbounds import read_counts
from topicbounds.cli.main import main


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts.csv").write_text("title,x,text\n=1+1,-2.5,The rates rise\nb,1,the\n007,3,rate id\n")


@pytest.mark.parametrize("layout", [[], ["--long"]])
def test_what_is_written_reads_back(capsys, layout):
    assert main(["count", "texts.csv", "--out", "new/counts.csv", *layout]) == 0
    shown = capsys.readouterr()
    assert "Kept 2 documents, 3 terms and 4 tokens" in shown.out
    assert "2  stop words" in shown.out
    assert "'b'" in shown.err
    assert "\n'=1+1," in Path("new/counts.csv").read_text()
    corpus = read_counts("new/counts.csv", metadata="new/counts.metadata.csv")
    assert corpus.documents == ("=1+1", "007")
    assert dict(zip(corpus.terms, corpus.counts.sum(axis=0), strict=True)) == {
        "id": 1,
        "rate": 2,
        "rise": 1,
    }
    assert corpus.metadata["x"].tolist() == [-2.5, 3]


def test_settings_are_reused_and_files_are_kept(capsys):
    Path("stop.txt").write_text("the, id\n")
    main(["count", "texts.csv", "--out", "a.csv", "--language", "none", "--stop-words", "stop.txt"])
    main(["count", "texts.csv", "--out", "b.csv", "--settings", "a.settings.json"])
    assert Path("b.csv").read_text() == Path("a.csv").read_text()
    assert read_counts("b.csv").terms == ("rate", "rates", "rise")
    assert main(["count", "texts.csv", "--out", "texts.csv"]) == 2
    assert "exists already" in capsys.readouterr().err


def test_a_failed_write_does_not_block_the_retry(monkeypatch, capsys):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("topicbounds.cli.count.write_csv", full)  # the last of the three files
        assert main(["count", "texts.csv", "--out", "a.csv"]) == 2
    assert "a.csv and others could not be written: No space" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["texts.csv"]
    assert main(["count", "texts.csv", "--out", "a.csv"]) == 0


def test_an_encoding_and_a_table_of_groups():
    Path("pl.csv").write_bytes("id,miasto,text\na,Łódź,płace\nb,Łódź,ceny\n".encode("cp1250"))
    Path("towns.csv").write_text("size,miasto\n7,Łódź\n", "utf-8")
    words = "pl.csv --language none --encoding cp1250 --metadata towns.csv --join miasto"
    assert main(["count", *words.split(), "--out", "a.csv"]) == 0
    corpus = read_counts("a.csv", metadata="a.metadata.csv")
    assert (corpus.terms, corpus.metadata["size"].tolist()) == (("ceny", "płace"), [7, 7])


TALKS = (
    "id,room,text\n"
    'a,1,"Oil prices rise. Oil prices rise in Q4.\nOil x"\n'
    "b,1,oil jobs jobs jobs jobs\n"
    "c,2,oil prices www.example.org\n"
)
TERMS = "job oil price rise"


@pytest.mark.parametrize(
    ("flags", "documents", "terms"),
    [
        ("", "a b c", TERMS),
        ("--select room=1 --select id=b", "b", "job oil"),
        ("--merge room", "1 2", TERMS),
        ("--split lines", "a#1 a#2 b#1 c#1", TERMS),
        ("--id room --select id=c", "2", "oil price"),
        ("--tokenized --select id=c", "c", "oil prices www.example.org"),
        ("--keep-markup --select id=c", "c", "exampl oil org price www"),
        ("--keep-numbers", "a b c", "job oil price q4 rise"),
        ("--min-length 1", "a b c", f"{TERMS} x"),
        ("--bigrams 1", "a b c", "job_job oil price rise"),
        ("--trigrams 1 --select id=a", "a", "oil oil_price_rise"),
        ("--exclude words.txt", "a c", "price rise"),
        ("--vocabulary words.txt", "a b c", "oil job"),
        ("--min-count 3", "a b c", "job oil price"),
        ("--min-documents 2", "a b c", "oil price"),
        ("--max-share 0.7", "a b c", "job price rise"),
        ("--max-terms 2", "a b c", "job oil"),
        ("--max-terms 2 --rank-by documents", "a b c", "oil price"),
        ("--max-terms 2 --rank-by tf-idf", "a b", "job rise"),
    ],
)
def test_each_option_has_its_effect(flags, documents, terms):
    Path("talks.csv").write_text(TALKS)
    Path("words.txt").write_text("oil\njob\n")
    assert main(["count", "talks.csv", "--out", "a.csv", *flags.split()]) == 0
    corpus = read_counts("a.csv")
    assert (" ".join(corpus.documents), " ".join(corpus.terms)) == (documents, terms)
