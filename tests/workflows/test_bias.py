"""A run does not overstate what a prior has made of short documents."""

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import small_corpus, small_posterior, write_inputs
from topicbounds.cli.main import main


def corpus_with(lengths, alpha=1.0, documents=300):
    """Both groups have the same shares in distribution, so every true effect is zero."""
    rng, treated = np.random.default_rng(0), np.arange(documents) % 2
    chances = rng.dirichlet([alpha] * 3, documents) @ rng.dirichlet([0.1] * 40, 3)
    sizes = np.take(lengths, treated) + rng.integers(10, size=documents)
    ids = [f"d{n}" for n in range(documents)]
    columns = {"id": ids, "treated": treated, "x": rng.normal(size=documents), "words": sizes}
    terms = [f"w{n}" for n in range(40)]
    return tb.Corpus(rng.multinomial(sizes, chances), ids, terms, pd.DataFrame(columns))


@pytest.mark.parametrize(
    ("lengths", "formula", "warned"),
    [
        ((20, 80), "herfindahl ~ treated", True),
        ((20, 80), "herfindahl ~ x + treated", False),
        ((20, 80), "herfindahl ~ treated + words", False),
        ((50, 50), "herfindahl ~ treated", False),
    ],
)
def test_length_that_goes_with_the_regressor_in_focus_is_named(lengths, formula, warned):
    corpus = corpus_with(lengths)
    result = tb.bounds(tb.fit_variational(corpus, 3, draws=2, fits=1), formula)
    said = " ".join(result.warnings)
    assert ("Document length goes with 'treated'" in said) == warned
    if warned:
        correlation = np.corrcoef(corpus.lengths, corpus.metadata["treated"])[0, 1]
        assert f"correlation {correlation:.2f}" in said and said.count("topicbounds audit") == 1
        assert "probability of a positive sign" not in result.summary()
        assert result.tidy()["lower_probability"].notna()[0]


@pytest.mark.parametrize(("alpha", "rejected"), [("0.1", False), ("2", True)])
def test_counts_that_reject_the_stated_prior_are_named(alpha, rejected, tmp_path, capsys):
    inputs = write_inputs(tmp_path, corpus_with((50, 50), alpha=0.1))
    options = ["--topics", "3", "--alpha", alpha, "--draws", "2", "--out", str(tmp_path / "run")]
    assert main(["run", *inputs, *options]) == 0
    printed = capsys.readouterr()
    assert (printed.out + printed.err).count("counts reject the stated prior") == rejected


def test_a_model_read_from_a_folder_has_its_counts_as_in_the_command(tmp_path):
    inputs = write_inputs(tmp_path, corpus_with((20, 80), alpha=0.1))
    fit, run, formula = str(tmp_path / "fit"), str(tmp_path / "run"), "herfindahl ~ treated"
    options = ["--topics", "3", "--alpha", "2", "--fits", "1", "--draws", "2"]
    assert main(["fit", *inputs[:-2], *options, "--out", fit]) == 0
    assert main(["run", "--model", fit, "--regress", formula, "--out", run]) == 0
    posterior = tb.read_model(fit)
    warnings = tb.bounds(posterior, formula).warnings
    assert warnings == tb.read_run(run).warnings
    assert "counts reject the stated prior" in " ".join(warnings)
    assert "Document length goes with" in " ".join(tb.bounds(posterior.mean(), formula).warnings)


def test_a_pinned_range_prints_no_probability_of_a_sign_but_keeps_the_columns():
    sparse = tb.fit_variational(small_corpus(alpha=0.2), 3, alpha=0.02, eta=0.01, draws=2, fits=1)
    for posterior, printed in (sparse, False), (small_posterior(draws=2, alpha=3), True):
        result = tb.bounds(posterior, "herfindahl ~ treated")
        assert ("probability of a positive" in " ".join(result.summary().split())) == printed
        assert result.tidy().loc[0, ["lower_probability", "upper_probability"]].notna().all()
