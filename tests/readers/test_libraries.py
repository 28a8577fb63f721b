import numpy as np
import pandas as pd
import pytest
import tomotopy
from gensim.corpora import Dictionary
from gensim.models import LdaModel
from sklearn.decomposition import NMF, PCA, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from topicbounds import Corpus, Factorization, InputError, count_texts, import_model
from topicbounds.fit.priors import prior_like
from topicbounds.readers.models.alignment import align

_rng = np.random.default_rng(0)
TOKENS = [
    _rng.choice(["wage", "job", "hire", "rate", "bank", "loan"][at % 2 * 2 :][:4], 40).tolist()
    for at in range(8)
]
TOKENS[1] = []
IDS, KEPT = list("abcdefgh"), [0, 2, 3, 4, 5, 6, 7]


def assert_labels(fit):
    assert fit.documents == tuple("acdefgh")
    assert fit.labels.dropped == ("b",)


def test_scikit_learn():
    vectorizer = CountVectorizer(analyzer=list)
    counts = vectorizer.fit_transform(TOKENS)
    model = LatentDirichletAllocation(2, doc_topic_prior=0.3, random_state=0).fit(counts)
    metadata = pd.DataFrame({"id": IDS[::-1], "x": range(8)})
    for terms in (vectorizer, vectorizer.vocabulary_):
        fit = import_model(model, counts, terms=terms, documents=IDS, metadata=metadata, draws=7)
        assert fit.terms == tuple(vectorizer.get_feature_names_out())
    assert_labels(fit)
    assert fit.own_fit.metadata["x"].tolist() == [7, 5, 4, 3, 2, 1, 0]
    np.testing.assert_allclose(fit.own_fit.shares, model.transform(counts)[KEPT], atol=1e-14)
    np.testing.assert_array_equal(fit.fits[0].topic_parameters, model.components_)
    np.testing.assert_allclose(fit.fits[0].share_parameters.sum(axis=1), 40.6)
    assert fit.settings == {"method": "scikit-learn", "alpha": 0.3, "eta": 0.5}
    assert (fit.draws, fit.warnings) == (7, ())


def test_tf_idf_is_noticed():
    counts = CountVectorizer(analyzer=list).fit_transform(TOKENS)
    weights = TfidfTransformer().fit_transform(counts)
    model = LatentDirichletAllocation(2, random_state=0).fit(weights)
    with pytest.raises(InputError, match="tf-idf"):
        import_model(model, weights)
    assert "tf-idf" in import_model(model, counts).warnings[0]


def test_gensim_twice_gives_the_same_and_leaves_the_model_alone():
    words = Dictionary(TOKENS)
    bags = [words.doc2bow(tokens) for tokens in TOKENS]
    model = LdaModel(bags, num_topics=2, id2word=words, passes=20, random_state=1)
    before = model.random_state.get_state()
    first, second = (import_model(model, bags, documents=IDS) for _ in range(2))
    np.testing.assert_equal(model.random_state.get_state(), before)
    np.testing.assert_array_equal(first.draw(3).shares, second.draw(3).shares)
    assert_labels(first)
    assert first.terms == tuple(words[at] for at in range(6))
    np.testing.assert_allclose(first.own_fit.topics, model.get_topics(), rtol=1e-6)
    own = [[share for _, share in model.get_document_topics(bags[at], 0)] for at in KEPT]
    np.testing.assert_allclose(first.own_fit.shares, own, atol=2e-3)
    from_corpus = import_model(model, count_texts(TOKENS))  # its terms are in another order
    np.testing.assert_array_equal(from_corpus.own_fit.shares, first.own_fit.shares)


def trained(model):
    for tokens in TOKENS:
        model.add_doc(tokens)
    model.train(30, workers=1)
    return model


def test_tomotopy_rows_do_not_shift():
    model = trained(tomotopy.LDAModel(k=2, seed=1))
    fit = import_model(model, TOKENS, documents=IDS)
    assert_labels(fit)
    assert fit.terms == tuple(model.used_vocabs)
    own = [doc.get_topic_dist() for doc in model.docs]
    np.testing.assert_allclose(fit.own_fit.shares, own, rtol=1e-5)
    np.testing.assert_allclose(fit.own_fit.topics[1], model.get_topic_word_dist(1), rtol=1e-5)
    assert fit.fits[0].share_parameters[0].sum() == pytest.approx(40 + model.alpha.sum())
    with pytest.raises(InputError, match="drops empty"):
        import_model(model, documents=IDS)


def test_a_model_without_dirichlet_shares_is_a_point():
    model = trained(tomotopy.CTModel(k=2, seed=1))
    fit = import_model(model)
    assert isinstance(fit, Factorization)
    np.testing.assert_allclose(fit.shares, [doc.get_topic_dist() for doc in model.docs], rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (PCA, "PCA cannot be imported"),
        (LatentDirichletAllocation, "not been fitted"),
        (lambda: LatentDirichletAllocation(2).fit(np.eye(3)), "Pass the counts"),
        (lambda: trained(tomotopy.LDAModel(tw=tomotopy.TermWeight.IDF)), "weights its terms"),
        (tomotopy.LDAModel, "not been trained"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        import_model(make())


def test_a_gensim_dictionary_names_terms_by_their_numbers():
    words = Dictionary(TOKENS)
    counts = np.array([[tokens.count(words[at]) for at in range(6)] for tokens in TOKENS])
    model = LatentDirichletAllocation(2, max_iter=1).fit(counts)
    assert import_model(model, counts, terms=words).terms == tuple(words[at] for at in range(6))


def test_names_that_are_given_are_used_or_refused():
    model = LatentDirichletAllocation(2, max_iter=1).fit(pd.DataFrame(np.eye(3), columns=[*"xyz"]))
    assert import_model(model, Corpus(np.eye(3)), documents=["a", "b", "c"]).documents[0] == "a"
    with pytest.raises(InputError, match="terms differ"):
        import_model(model, Corpus(np.eye(3), terms=["000", "oil", "tax"]))
    with pytest.raises(InputError, match="another order"):
        import_model(model, np.eye(3), terms=[*"zyx"])
    with pytest.raises(InputError, match="ids of its own"):
        import_model(model, Corpus(np.eye(3), [*"abc"]), documents=[*"def"])
    with pytest.raises(InputError, match="names its own terms"):
        import_model(trained(tomotopy.LDAModel(k=2)), terms=[*"uvwxyz"])


def test_the_prior_of_a_vector_is_that_vector():
    alpha = np.array([0.2, 0.1, 0.6, 4.0])
    model = tomotopy.LDAModel(k=4, alpha=alpha.tolist(), seed=1)
    model.optim_interval = 0
    fit = import_model(trained(model), draws=300)
    squares = [(prior_like(fit).draw(at).shares ** 2).sum(axis=1) for at in range(0, 300, 3)]
    expected = (alpha * (alpha + 1)).sum() / (alpha.sum() * (alpha.sum() + 1))
    assert np.mean(squares) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("counter", [CountVectorizer, TfidfVectorizer])
def test_nmf_is_its_own_product_with_rows_that_sum_to_one(counter):
    texts = pd.Series(map(" ".join, TOKENS), IDS)
    pipeline = make_pipeline(counter(), NMF(2, init="nndsvda", max_iter=999, tol=1e-9)).fit(texts)
    product = (pipeline.transform(texts) @ pipeline[-1].components_)[KEPT]
    table = pd.DataFrame(
        pipeline[0].transform(texts).toarray(), IDS, pipeline[0].get_feature_names_out()
    )
    for fit in (
        import_model(pipeline, texts),
        import_model(pipeline[-1], table.iloc[:, ::-1], terms=pipeline[0]),
    ):
        assert_labels(fit)
        assert fit.terms == tuple(table.columns)
        expected = product / product.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(fit.shares @ fit.topics, expected, atol=1e-5)
        assert any("tf-idf" in note for note in fit.notes) == (counter is TfidfVectorizer)


def test_a_pipeline_with_lda():
    texts = [" ".join(tokens) for tokens in TOKENS]
    lda = LatentDirichletAllocation(2, max_iter=2, random_state=0)
    pipeline = make_pipeline(CountVectorizer(), lda).fit(texts)
    fit = import_model(pipeline, texts, documents=IDS)
    assert fit.terms == tuple(pipeline[0].get_feature_names_out())
    np.testing.assert_allclose(fit.own_fit.shares, pipeline.transform(texts)[KEPT])
    with pytest.raises(InputError, match="Pass its texts"):
        import_model(pipeline, pipeline[0].transform(texts))
    with pytest.raises(InputError, match="tf-idf"):
        import_model(make_pipeline(TfidfVectorizer(), lda).fit(texts), texts)


@pytest.mark.parametrize("library", ["scikit-learn", "gensim", "tomotopy", "tomotopy's matrix"])
def test_an_imported_model_keeps_its_counts(library):
    vectorizer, words = CountVectorizer(analyzer=list), Dictionary(TOKENS)
    counts, bags = vectorizer.fit_transform(TOKENS), [words.doc2bow(each) for each in TOKENS]
    model, data, terms = {
        "scikit-learn": lambda: (LatentDirichletAllocation(2).fit(counts), counts, vectorizer),
        "gensim": lambda: (LdaModel(bags, 2, words), bags, words),
        "tomotopy": lambda: (trained(tomotopy.LDAModel(k=2, rm_top=1)), TOKENS, None),
        "tomotopy's matrix": lambda: (trained(tomotopy.LDAModel(k=2)), counts, vectorizer),
    }[library]()
    frame = pd.DataFrame({"name": IDS, "x": range(8)})
    fit = import_model(model, data, terms=terms, metadata=frame, id_column="name")
    assert_labels(fit.corpus)
    assert fit.corpus.metadata["x"].tolist() == fit.corpus.input_rows.tolist() == KEPT
    expected = [[TOKENS[at].count(term) for term in fit.terms] for at in KEPT]
    assert fit.corpus.counts.toarray().tolist() == expected
    backwards = Corpus(expected[::-1], fit.documents[::-1], fit.terms)
    assert align(backwards, fit)[1].corpus.counts.toarray().tolist() == expected[::-1]


def test_a_corpus_takes_its_terms_from_a_vectorizer_or_dictionary():
    vectorizer, words = CountVectorizer(analyzer=list), Dictionary([["tax"], ["oil"]])
    with pytest.raises(InputError, match="Fit it first"):
        Corpus([[1, 2]], terms=vectorizer)
    counts = vectorizer.fit_transform([["tax", "oil"]])
    assert Corpus(counts, terms=vectorizer).terms == ("oil", "tax")
    assert Corpus(counts, terms=vectorizer.vocabulary_).terms == ("oil", "tax")
    assert Corpus(counts, terms=words).terms == ("tax", "oil")


def test_an_empty_document_of_a_corpus_is_named_by_the_id_given_for_its_row():
    counts = CountVectorizer(analyzer=list).fit_transform(TOKENS)
    model = LatentDirichletAllocation(2, max_iter=1).fit(counts)
    fit = import_model(model, Corpus(counts), documents=range(1, 9))
    assert (fit.documents, fit.labels.dropped) == (tuple("1345678"), ("2",))
    assert "Left out because they have no counted words: '2'." in fit.notes
    assert tuple(fit.metadata.index) == fit.documents
    assert import_model(model, Corpus(counts), documents=[*"acdefgh"]).documents[1] == "c"
