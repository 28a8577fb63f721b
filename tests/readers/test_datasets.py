from topicbounds.readers.datasets import state_of_the_union


def test_state_of_the_union():
    corpus = state_of_the_union()
    assert corpus.counts.shape == (237, 200)
    assert corpus.labels.language == "english"
    assert {"congress", "state", "interest"} <= set(corpus.terms)
    reagan = corpus.metadata.loc["1984-Reagan-1"]
    assert reagan[["year", "spoken", "republican"]].tolist() == [1984, 1, 1]
