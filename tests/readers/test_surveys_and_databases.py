"""Files as survey programs, social media and databases save them give the clean file's result."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import topicbounds as tb
from topicbounds import InputError, Preparation, count_texts
from topicbounds.cli.main import main
from topicbounds.core.metadata.columns import column
from topicbounds.store.inputs import StoredInputs

WHOLE = Preparation(stem=False)
CLEAN = pd.DataFrame(
    {
        "StartDate": ["2023-01-30 08:00:00", "2023-02-01 09:00:00", "2023-02-02 10:00:00"],
        "ResponseId": ["R_a1", "R_b2", "R_c3"],
        "Q1": [30, 41, 52],
        "Q2": ["wages are too low", "prices rise every week", "jobs are scarce here"],
    }
)
QUESTIONS = ["Startdatum", "Beantwortungs-ID", "Wie alt sind Sie?", "Was fehlt,\nund warum?"]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in CLEAN]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="file.csv"):
    Path(name).write_text(text, "utf-8")
    return name


def with_rows(rows, frame=CLEAN):
    return pd.concat([pd.DataFrame(rows, columns=frame.columns), frame], ignore_index=True)


def assert_same(corpus, clean):
    assert (corpus.documents, corpus.terms) == (clean.documents, clean.terms)
    assert (corpus.counts != clean.counts).nnz == 0
    pd.testing.assert_frame_equal(corpus.metadata, clean.metadata)


@pytest.mark.parametrize("rows", [[QUESTIONS], [QUESTIONS, IMPORT_IDS]], ids=["two", "three"])
@pytest.mark.parametrize("first", [0, 2], ids=["whole", "anonymous"])
@pytest.mark.parametrize("kind", ["csv", "xlsx", "frame"])
def test_qualtrics(rows, first, kind):
    source = with_rows(rows).iloc[:, first:]
    if kind != "frame":
        (source.to_csv if kind == "csv" else source.to_excel)(f"a.{kind}", index=False)
        source = f"a.{kind}"
    for name in ("Q2", "Was fehlt, und warum?", None):
        corpus = count_texts(source, text_column=name)
        assert_same(corpus, count_texts(CLEAN.iloc[:, first:], text_column="Q2"))
    assert "Qualtrics's header" in corpus.notes[0]
    assert first or corpus.documents == ("R_a1", "R_b2", "R_c3")
    assert column(corpus.metadata, "Wie alt sind Sie?").tolist() == [30, 41, 52]


def test_older_qualtrics_as_metadata_and_a_question_in_a_formula():
    old = CLEAN[["ResponseId", "Q1"]].rename(columns={"ResponseId": "V1"})[::-1]
    with_rows([["ResponseID", "What's your age?"]], old).to_csv("old.csv", index=False)
    shares = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]]
    tb.Factorization(shares, np.eye(2), CLEAN["ResponseId"]).save("model.npz")
    model = tb.read_model("model.npz", metadata="old.csv")
    slope = tb.Regression("share(0) ~ `What's your age?`")(model)
    assert slope["What's your age?"] == pytest.approx(0.1 / 11)


@pytest.mark.parametrize("first", ["NA,7,wages", "unknown,7,wages", ",,wages"])
def test_an_odd_first_respondent_is_no_header(first):
    text = f"name,StartDate,Q1,text\na,{first}\nb,2023-01-01,5,jobs\nc,2023-01-02,6,rents\n"
    assert count_texts(saved(text)).documents == ("a", "b", "c")


def test_surveymonkey():
    corpus = count_texts(
        saved(
            "Respondent ID,Why so?,What else?,Which apply?,,,Own?,\n"
            ",Open-Ended Response,Open-Ended Response,Oil,Gas,Coal,Response,Other (say)\n"
            "901,wages,rents,Oil,,Coal,Yes,\n902,jobs,fares,,Gas,Coal,No,a boat\n"
        ),
        WHOLE,
        text_column="What else?",
    )
    assert (corpus.documents, corpus.terms) == (("901", "902"), ("fares", "rents"))
    assert corpus.metadata["Which apply? - Oil"].tolist() == [1, 0]
    assert corpus.metadata["Which apply? - Gas"].tolist() == [0, 1]
    assert corpus.metadata["Own?"].tolist() == ["Yes", "No"]


def test_an_export_that_was_edited():
    rows = "".join(f"{number},wages\n" for number in (901, 902, "n/a", 903))
    header = "Survey 2\nby us\nin May\n\nrespondent_id,Why?\n,Open-Ended Response\n"
    corpus = count_texts(saved(f"{header}{rows}"), text_column="Why?")
    assert corpus.documents == ("901", "902", "n/a", "903")
    anonymous = "Own?,Why?\nResponse,Open-Ended Response\nYes,wages\nYes,jobs\n"
    assert count_texts(saved(anonymous), text_column="Why?").documents == ("0", "1")
    assert count_texts(saved("id,n,text\na,1,wages\nb,2,jobs\n,3,\n")).documents == ("a", "b")


def test_placeholders_are_left_out_and_named():
    texts = ["[deleted]", "the tax was removed", " [ Removed by Reddit ]", "No abstract available."]
    corpus = count_texts(texts, WHOLE)
    assert (corpus.documents, corpus.terms) == (("1",), ("removed", "tax"))
    assert "placeholders such as [deleted]: '0', '2', '3'" in corpus.notes[0]


MARKED = [
    "RT @some_one: Wages rise https://t.co/AbCdEf",
    "[Wages](http://example.org/pay?x=y) rise bit.ly/abcd www.example.com ann@example.org",
    '<div class="a b"><b>Wages</b>&nbsp;&amp;amp; <a href=page>rise</a><br/></div>',
    "&lt;p&gt;W&#97;ges rise<script>var hidden</script><!-- aside -->",
    "Wages rise. © 2020 Madeup B.V. All rights reserved.",
    "Wages rise © 2020, The Author(s), under exclusive licence to Madeup GmbH.",
    "Wages rise. (C) 2011 Madeup Inc. Published by Madeup Press.",
    "Wages rise.\nCopyright 2019 The Madeup Times Company\nAll Rights Reserved",
    "Wages rise. Crown Copyright © 2015 Published by Madeup Ltd.",
    "Wages rise. © The Authors 2018.",
    "© 2019 Madeup B.V.Wages rise.",
    "Copyright © 2019 Madeup Ltd. All rights reserved. Wages rise.",
    "Wages rise. (PsycInfo Database Record (c) 2020 APA, all rights reserved)",
]


@pytest.mark.parametrize("text", MARKED[4:], ids=range(len(MARKED[4:])))
def test_a_notice_may_have_non_breaking_spaces(text):
    assert count_texts([text.replace(" ", "\xa0")], WHOLE).terms == ("rise", "wages")


@pytest.mark.parametrize("text", MARKED, ids=range(len(MARKED)))
def test_markup_is_no_term(text):
    corpus = count_texts([text], WHOLE)
    assert corpus.terms == ("rise", "wages")
    assert re.match(r"Not counted as words: \d+ [\w ]+.*--keep-markup", corpus.notes[0])
    assert count_texts([text], Preparation(stem=False, keep_markup=True)).terms != corpus.terms


@pytest.mark.parametrize(
    "text",
    [
        "Copyright law matters. Copyright 1976 reforms failed, as did section 501(c) 2005 rules.",
        "when price<cost and wage>rent, firms exit; R&D and/or M&A follow",
        "ask @mayor about rent.the end. #housing",
    ],
)
def test_what_only_resembles_markup_is_counted(text):
    kept = count_texts([text], Preparation(keep_markup=True))
    assert_same(count_texts([text]), kept)


@given(st.lists(st.sampled_from([*"<>&;#x©(c)\n =\"'/@.", "amp", "2020", "Copyright", "99999"])))
def test_no_markup_breaks_the_counting(parts):
    assert "wage" in count_texts(["wages " + "".join(parts)]).terms


def test_an_earlier_release_s_model_scores_as_it_did():
    shutil.unpack_archive(Path(__file__).parents[1] / "store/b817ef7.tar.xz", filter="data")
    assert main(["score", "texts.csv", "--model", "finished/fit-texts", "--out", "new"]) == 0
    new, old = (StoredInputs(Path(x)) for x in ("new", "finished/scoring"))
    assert new.labels().terms == old.labels().terms and (new.counts != old.counts).nnz == 0
    # Each release stops within about 1e-5 of the same fixed point, from its own side.
    new, old = (pd.read_csv(f"{x}/shares.csv", index_col=0) for x in ("new", "finished/scoring"))
    pd.testing.assert_frame_equal(new, old, rtol=0, atol=2e-5)
    assert "https" in tb.read_model("new").terms and "https" not in count_texts("texts.csv").terms


def test_a_column_called_id_that_is_none():
    text = "PT\tID\tAB\tUT\nJ\tOIL; GAS\twages\tWOS:01\nJ\tTAX\tjobs\tWOS:02\n"
    assert count_texts(saved(text, "a.txt"), text_column="AB").documents == ("WOS:01", "WOS:02")
    assert count_texts(saved("name,ID,text\na,7,wages\nb,7,jobs\n")).documents == ("a", "b")
    corpus = count_texts(saved("id,text\n7,wages\n,jobs\n9,rents\n"))
    assert corpus.documents == ("0", "1", "2") and "'id' has blanks" in corpus.notes[0]
    with pytest.raises(InputError, match="column 'id' has blanks") as refusal:
        count_texts("file.csv", metadata=saved("id,x\n9,1\n8,2\n7,3\n", "meta.csv"))
    assert refusal.value.see == "--id"
    corpus = count_texts(saved("id,text\n7,wages\n8,jobs\n9,rents\n"), metadata="meta.csv")
    assert corpus.metadata["x"].tolist() == [3, 2, 1]


ABSTRACTS = ["Wages in Zürich rise by 5% & more", "Jobs are scarce in towns"]
REFERENCES = {
    "a.ris": "".join(
        f"TY  - JOUR\nAU  - A, B\nAU  - C, D\nTI  - Study\nPY  - {year}\nAB  - {text}\nER  - \n\n"
        for year, text in enumerate(ABSTRACTS, 2001)
    ),
    "savedrecs.txt": "\ufeffFN Clarivate Analytics Web of Science\nVR 1.0\n"
    + "".join(
        f"PT J\nID OIL\nAB {text[:8]}\n  {text[8:]}\nPY {year}\nUT WOS:{year}\nER\n\n"
        for year, text in enumerate(ABSTRACTS, 2001)
    )
    + "EF",
    "a.bib": "Scopus\nEXPORT DATE: 1 May 2024\n\n"
    + "".join(
        f"@ARTICLE{{Key 1,\n Year = {year},\n Abstract = {{{text}}}\n}}\n"
        for year, text in enumerate(ABSTRACTS, 2001)
    ).replace("ü", r"{\"u}"),
}


@pytest.mark.parametrize(("name", "tag"), [("a.ris", "TY"), ("savedrecs.txt", "PT")])
def test_a_record_with_a_damaged_first_line_is_not_skipped(name, tag):
    before, _, after = REFERENCES[name].rpartition(f"{tag} ")
    Path(name).write_text(f"{before}{tag.lower()} {after}", "utf-8")
    with pytest.raises(InputError, match=f"no line {tag}"):
        count_texts(name)


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_references(name, end):
    Path(name).write_bytes(REFERENCES[name].replace("\n", end).encode())
    for text_column in (None, "abstract"):
        corpus, clean = count_texts(name, text_column=text_column), count_texts(ABSTRACTS)
        assert corpus.terms == clean.terms and (corpus.counts != clean.counts).nnz == 0
    assert column(corpus.metadata, "year" if name == "a.bib" else "PY").tolist() == [2001, 2002]
    with pytest.raises(InputError, match="truncated"):
        count_texts(saved(REFERENCES[name].rpartition("towns")[0], name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!DOCTYPE html>\n<html><p>Wages, jobs</p></html>", "a web page"),
        ("\n   1 of 2 DOCUMENTS\n\nWages rise\n\n   2 of 2 DOCUMENTS\n\nJobs", "a Nexis download"),
        ("PMID- 1\nAB  - Wages rise\n", "a PubMed file.*RIS"),
        ("%0 Journal Article\n%X Wages rise\n", "an EndNote file.*RIS"),
    ],
)
def test_other_records_are_refused_by_name(text, message):
    with pytest.raises(InputError, match=f"This is {message}"):
        count_texts(saved(text, "a.txt"))
    pd.DataFrame({"id": ["a"], "text": [f"Jobs\n{text}"]}).to_csv("table.csv", index=False)
    assert count_texts("table.csv").documents == ("a",)


def test_a_folder_may_hold_saved_pages_but_no_file_of_many_records():
    saved("<html><p>Wages rise</p></html>", "page.txt")
    assert count_texts(".", WHOLE).terms == ("rise", "wages")
    with pytest.raises(InputError, match=r"savedrecs\.txt.*in place of its folder"):
        count_texts(Path(saved(REFERENCES["savedrecs.txt"], "savedrecs.txt")).parent)
