"""Whatever ``audit`` is given, each document keeps its own words, shares and columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

import topicbounds as tb
from topicbounds.store.stored_run import stored_corpus
from topicbounds.workflows.audit import gathered_inputs

WORDS = [["oil", "gas", "fuel"], ["tax", "debt", "bond"]]
QUICK = {"refits": 3, "nearby": [], "exact": False, "workers": 1}


def speeches():
    """``taxes`` is the number of a speech's 40 words that are of the second topic."""
    rng = np.random.default_rng(0)
    taxes = rng.permutation(40) + 1
    texts = [" ".join(rng.choice(WORDS[int(at < n)]) for at in range(40)) for n in taxes]
    texts[5] = None
    return pd.DataFrame({"speech": texts, "taxes": taxes, "z": rng.normal(size=40)})


FRAMES = {
    "plain": lambda x: x,
    "filtered and sorted": lambda x: x.iloc[3:].sort_values("z"),
    "ids from 1": lambda x: x.assign(id=range(1, 41))[["id", *x]].sort_values("z"),
    "ids in the index": lambda x: x.set_axis([f"d{n}" for n in range(40)]),
    "a repeated index": lambda x: x.set_axis([*range(20)] * 2),
}


def lda():
    return LatentDirichletAllocation(2, max_iter=5, random_state=0)


def our_own(frame, texts):
    counts = (vectorizer := CountVectorizer()).fit_transform(texts)
    yield frame, None, "speech", None, None
    yield frame["speech"], None, None, None, frame
    yield frame, None, "speech", vectorizer, None
    yield counts, None, None, vectorizer, frame


def scikit_learn(frame, texts):
    counts = (vectorizer := CountVectorizer()).fit_transform(texts)
    for model in lda().fit(counts), NMF(2, random_state=0).fit(counts):
        yield counts, model, None, vectorizer, frame
        yield frame, model, "speech", vectorizer, None
        yield frame["speech"], model, None, vectorizer, frame
        yield frame, make_pipeline(vectorizer, model), "speech", None, None


def gensim(frame, texts):
    from gensim import corpora, models

    dictionary = corpora.Dictionary(tokens := [each.split() for each in texts])
    bags = list(map(dictionary.doc2bow, tokens))
    model = models.LdaModel(bags, 2, dictionary, passes=5, random_state=0)
    yield bags, model, None, dictionary, frame
    yield tokens, model, None, None, frame
    yield frame.assign(speech=tokens), model, "speech", None, None


def tomotopy(frame, texts):
    from tomotopy import LDAModel

    model, tokens = LDAModel(k=2, seed=0), [each.split() for each in texts]
    for each in filter(None, tokens):
        model.add_doc(each)
    model.train(50, workers=1)
    yield tokens, model, None, None, frame
    yield frame, model, "speech", None, None
    yield model, None, None, None, frame.dropna()


@pytest.mark.parametrize("calls", [our_own, scikit_learn, gensim, tomotopy])
@pytest.mark.parametrize("kind", FRAMES)
def test_rows_stay_together(calls, kind):
    frame = FRAMES[kind](speeches())
    for call in calls(frame, frame["speech"].fillna("")):
        corpus, model, _ = gathered_inputs(*call)
        counted = corpus.counts[:, [corpus.terms.index(each) for each in WORDS[1]]].sum(axis=1)
        assert counted.tolist() == corpus.metadata["taxes"].tolist()
        assert len(counted) == len(frame) - 1
        if model is not None:
            assert abs(np.corrcoef(model.shares[:, 0], counted)[0, 1]) > 0.9
        if "id" in frame and call[1] is not None:
            assert list(corpus.documents) == frame.dropna()["id"].astype(str).tolist()


def test_texts_with_ids_join_the_data_by_those_and_not_by_position():
    frame = FRAMES["ids in the index"](speeches().fillna("oil"))
    model = make_pipeline(CountVectorizer(), lda()).fit(frame["speech"])
    corpus, *_ = gathered_inputs(frame["speech"], model, None, None, frame[::-1])
    assert corpus.metadata["z"].tolist() == frame["z"].tolist()


def test_what_cannot_be_counted_is_refused_with_the_remedy():
    frame = speeches().dropna()
    weights = (tfidf := TfidfVectorizer()).fit_transform(frame["speech"])
    model = lda().fit(CountVectorizer().fit_transform(frame["speech"]))
    calls = {
        "Did you mean 'speech'": (frame, model, "spech", tfidf, None),
        "Give its vectorizer": (frame, model, "speech", sorted(np.ravel(WORDS)), None),
        "keeps no counts": (model, None, None, tfidf, frame),
        "such as tf-idf": (weights, NMF(2).fit(weights), None, tfidf, frame),
    }
    for message, call in calls.items():
        with pytest.raises(tb.InputError, match=message):
            gathered_inputs(*call)


def test_an_imported_model_keeps_its_counts_and_an_audit_lends_its_refits(tmp_path):
    frame = speeches()
    counts = (vectorizer := CountVectorizer()).fit_transform(frame["speech"].fillna(""))
    fit = tb.import_model(lda().fit(counts), counts, terms=vectorizer, metadata=frame[["taxes"]])
    first = tb.audit(fit, "share(tax) ~ taxes", out=tmp_path, **QUICK)
    steps = first.tidy().set_index("step")
    assert steps.loc["refits", "estimate"] == pytest.approx(1 / 40, rel=0.1)
    assert 0 < steps.loc["overall", "lower"] < 1 / 40 < steps.loc["overall", "upper"]
    stored = tb.read_model(tmp_path)
    paired = stored_corpus(tmp_path, stored.labels), stored  # as the command gives them
    for source, model in (first, None), (None, tmp_path), (counts, first), paired:
        later = tb.audit(
            source, "share(tax) ~ taxes + z", model=model, terms=vectorizer, data=frame, **QUICK
        )
        assert later.coef()["taxes"] == pytest.approx(first.coef()["taxes"], rel=0.02)
        refits = [(x.stored.path / "refits/000.npz").read_bytes() for x in (first, later)]
        assert refits[0] == refits[1]


def test_the_column_called_id_need_not_be_first():
    frame = speeches().dropna().assign(id=lambda x: "d" + x.index.astype(str))
    data = frame[["taxes", "id"]].sort_values("taxes")
    corpus, *_ = gathered_inputs(texts := frame[["id", "speech"]], None, "speech", None, data)
    assert corpus.metadata["taxes"].tolist() == frame["taxes"].tolist()
    with pytest.raises(tb.InputError, match="put it first"):
        gathered_inputs(texts, None, "speech", None, data.rename(columns={"id": "name"}))


def test_columns_to_predict_along_may_be_a_frames_own():
    frame = speeches()
    with pytest.raises(tb.InputError, match="one column or two"):
        tb.audit(frame, "shares ~ z", text="speech", predict=frame.columns)


def test_another_librarys_model_is_refused_wherever_ours_is_needed():
    corpus = tb.count_texts(speeches(), text_column="speech")
    calls = (
        lambda: tb.audit(corpus, "shares ~ z", topics=2, fits=[lda()]),
        lambda: tb.score_documents(lda(), ["oil and gas"]),
        lambda: tb.profile(corpus, "herfindahl ~ z", start=lda()),
    )
    for call in calls:
        with pytest.raises(tb.InputError, match="import_model"):
            call()
