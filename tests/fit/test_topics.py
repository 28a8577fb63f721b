import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

import topicbounds as tb
from topicbounds.cli.main import main


def test_each_column_against_a_model_made_by_hand():
    topics = [[0.5, 0.3, 0.1, 0.09, 0.01], [0.6, 0.01, 0.1, 0.09, 0.2]]
    shares = [[0.9, 0.1], [0.6, 0.4], [0.75, 0.25]]
    model = tb.Factorization(shares, topics, list("abc"), ["the", "oil", "of", "a", "tax"])
    assert tb.describe_topics(model, words=1, documents=2).round(6).to_dict("list") == {
        "topic": [0, 1],
        "label": ["", ""],
        "prevalence": [0.75, 0.25],
        "dead": [False, False],
        "top_words": [["the"], ["the"]],
        "distinctive_words": [["oil"], ["tax"]],
        "top_documents": [["a", "c"], ["b", "c"]],
    }


def test_dead_topics_are_those_to_which_scikit_learn_gave_no_words():
    rng = np.random.default_rng(0)
    corpus, _ = tb.simulate_corpus(rng.dirichlet(np.full(100, 0.05), 3), documents=150, length=12)
    lda = LatentDirichletAllocation(12, doc_topic_prior=0.3, topic_word_prior=0.01, random_state=0)
    lda.fit(corpus.counts)
    lda.components_[[2, 5]] = lda.topic_word_prior
    lda.exp_dirichlet_component_[[2, 5]] = 1e-30
    table = tb.describe_topics(tb.import_model(lda, corpus.counts))
    assert table["prevalence"][2] > 0.01  # from the prior alone
    assert table["dead"].tolist() == (lda.components_.sum(axis=1) < 2).tolist()


def test_a_rare_topic_is_not_dead():
    rng = np.random.default_rng(0)
    shares = np.column_stack([rng.dirichlet(np.ones(2), 1000), np.zeros(1000)])
    shares[0] = 0.1, 0.1, 0.8
    model = tb.Factorization(shares, rng.dirichlet(np.ones(9), 3))
    assert not tb.describe_topics(model)["dead"].any()


def test_twenty_topics_fit_a_screen(tmp_path, capsys):
    rng = np.random.default_rng(0)
    factors = rng.dirichlet(np.ones(20), 50), rng.dirichlet(np.ones(90), 20)
    names = [f"document{n}" for n in range(50)], [f"longword{n}" for n in range(90)]
    tb.Factorization(*factors, *names).save(tmp_path / "m.npz")
    assert main(["topics", str(tmp_path / "m.npz"), "--label", "3=monetary"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 60 and max(map(len, lines[:-1])) <= 120
