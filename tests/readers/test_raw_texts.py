"""Raw texts under another program's model are counted as that model's were, or refused."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import Stemmer
from gensim.utils import simple_preprocess
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

import topicbounds as tb
from topicbounds.cli.main import main
from topicbounds.readers.models.alignment import align_counted

THEMES = (
    "the tenants rents rent don't landlords' Housing rent-free evictions, other others flats",
    "the buses trains train isn't stations. Commuting off-peak delays; 24h other fares",
)
_rng = np.random.default_rng(0)
TEXTS = [" ".join(_rng.choice(THEMES[at].split(), 25)) for at in _rng.integers(0, 2, 60)]
STEMS = Stemmer.Stemmer("english").stemWords


def align_texts(texts, model, **options):
    return align_counted(tb.count_texts(texts, model, **options), model)


def like_stm(text):
    words = [re.sub(r"[^a-z-]", "", word) for word in text.lower().split()]
    return [x for x in STEMS([x for x in words if x not in ("the", "other")]) if len(x) > 2]


def fitted(texts=TEXTS, **options):
    vectorizer = CountVectorizer(**options)
    counts = vectorizer.fit_transform(texts)
    lda = LatentDirichletAllocation(2, max_iter=4, random_state=0).fit(counts)
    terms = vectorizer.get_feature_names_out()
    return tb.Factorization(lda.transform(counts), normalised(lda.components_), terms=terms), counts


def normalised(rows):
    return rows / rows.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stop_words": "english", "max_features": 12},
        {"lowercase": False},
        {"analyzer": simple_preprocess},
        {"analyzer": str.split},
        {"analyzer": like_stm},
    ],
    ids=["scikit-learn", "pruned", "cased", "gensim", "spaces", "stm"],
)
def test_the_program_s_own_counts_come_back(options):
    model, counts = fitted(**options)
    corpus, aligned = align_texts(TEXTS, model)
    assert (corpus.counts != counts).nnz == 0
    np.testing.assert_array_equal(aligned.shares, model.shares)
    scored = tb.score_documents(model, TEXTS[:4]), tb.score_documents(aligned, TEXTS[:4])
    expected = tb.score_documents(model, tb.Corpus(counts[:4], terms=model.terms))
    np.testing.assert_allclose([each.shares for each in scored], [expected.shares] * 2)


def test_our_own_counts_come_back_without_their_settings():
    ours = tb.count_texts(TEXTS, tb.Preparation(bigrams=3))
    fit = tb.fit_variational(ours, 2, fits=1, workers=1).mean()
    corpus, _ = align_texts(TEXTS, tb.Factorization(fit.shares, fit.topics, terms=fit.terms))
    assert (corpus.counts != ours.counts).nnz == 0


def lemmas(text):
    return [word.removesuffix("s") for word in simple_preprocess(text)]


def test_what_cannot_be_counted_alike_is_refused_and_the_advice_works():
    model, counts = fitted(analyzer=lemmas)
    for use in (align_texts, lambda texts, model: tb.score_documents(model, texts)):
        with pytest.raises(tb.InputError, match=r"lemmas.*own tokens with spaces"):
            use(TEXTS, model)
    assert (align_texts([" ".join(lemmas(x)) for x in TEXTS], model)[0].counts != counts).nnz == 0
    model, counts = fitted(ngram_range=(1, 2))
    with pytest.raises(tb.InputError, match=r"cannot give: '\w+ \w+'.*give those counts"):
        tb.score_documents(model, TEXTS)
    assert len(tb.score_documents(model, tb.Corpus(counts, terms=model.terms)).documents) == 60


def test_other_texts_or_another_order_are_refused():
    model, _ = fitted()
    with pytest.raises(tb.InputError, match=r"frequent in the texts than in the model: 'tenants'"):
        align_texts([text.replace("tenants", "") for text in TEXTS], model)
    with pytest.raises(tb.InputError, match="in the same order"):
        align_texts(TEXTS[1:] + TEXTS[:1], model)


@pytest.mark.parametrize("other", ["", "it is", "rents"], ids=["blank", "stop words", "short"])
def test_documents_that_the_program_dropped_shift_no_rows(other):
    model, _ = fitted(analyzer=like_stm)
    at = next(at for at in range(9, 60) if "rent" not in TEXTS[at - 1] + TEXTS[at])
    frame = pd.DataFrame({"row": range(60), "text": TEXTS}).rename("d{}".format)
    frame = pd.concat([frame[:at], pd.DataFrame({"text": [other]}, ["gone"]), frame[at:]])
    corpus, aligned = align_texts(frame, model, text_column="text")
    assert corpus.labels.dropped == ("gone",) and "'gone'" in " ".join(aligned.notes)
    assert aligned.metadata["row"].tolist() == list(range(60))
    np.testing.assert_array_equal(aligned.shares, model.shares)


def test_a_document_that_only_we_drop_shifts_no_rows():
    model, _ = fitted(analyzer=like_stm)
    at = next(
        at
        for at in range(9, 59)
        if "rent" in TEXTS[at] and "rent" not in TEXTS[at - 1] + TEXTS[at + 1]
    )
    _, aligned = align_texts(["", *TEXTS[:at], "", *TEXTS[at + 1 :]], model)
    np.testing.assert_array_equal(aligned.shares, np.delete(model.shares, at, axis=0))


def test_the_command_scores_whole_words(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("model.npz", shares=np.eye(2), topics=np.repeat(np.eye(2), 2, axis=1) / 2)
    Path("terms.txt").write_text("wages\nhiring\nprices\nimports\n")
    Path("new.csv").write_text("id,text\na,Wages and hiring.\nb,Prices of imports\n")
    words = "score new.csv --model model.npz --vocabulary terms.txt --alpha 1 --out new"
    assert main(words.split()) == 0
    assert "whole words" in (shown := capsys.readouterr().err) and "Warning" not in shown
    np.testing.assert_allclose(tb.read_model("new").shares[:, 0], [3 / 4, 1 / 4], rtol=1e-5)


def test_stm_s_own_fit_of_the_gadarian_survey(shared):
    """The fit records that stm counted 2,872 words."""
    folder = shared / "data/texts"
    model = tb.read_model(folder / "gadarianFit.RData")
    corpus, model = align_texts(pd.read_csv(folder / "gadarian.csv.gz"), model, text_column="text")
    assert corpus.counts.shape == (341, 215) and "pid_rep" in model.metadata
    assert corpus.lengths.sum() == pytest.approx(2872, abs=10)


def test_the_stems_of_another_language():
    words = ["gobiernos impuestos impuesto subidas", "trabajadores salarios salario empresas"]
    texts = [" ".join(_rng.choice(words[at % 2].split(), 9)) for at in range(20)]
    spanish = Stemmer.Stemmer("spanish").stemWords
    model, counts = fitted(texts, analyzer=lambda text: spanish(text.split()))
    assert (align_texts(texts, model)[0].counts != counts).nnz == 0
