"""Anchor-Bayes fits with their diagnostics, the separability of any fit, and anchored ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization, model_arrays
from topicbounds.core.output import creating, write_csv
from topicbounds.core.parallel import Execution
from topicbounds.fit.anchors.assumption import check_anchors, separability
from topicbounds.fit.anchors.estimator import AnchorFit, fit_anchors
from topicbounds.fit.em import word_frequencies
from topicbounds.fit.evaluation import coherence, completion_perplexity, hold_out
from topicbounds.fit.runs import RANDOM
from topicbounds.identified_set.restrictions import DominantWords, bind_restrictions
from topicbounds.results.bounds import Bounds
from topicbounds.results.narrative import spoken_of
from topicbounds.results.ranges import Draws, mean_over_draws
from topicbounds.results.wording import interval, number, percent
from topicbounds.statistics.measure import all_values
from topicbounds.store.files import write_arrays
from topicbounds.store.stored_run import StoredRun
from topicbounds.workflows.bounds import job_for, search_all, under
from topicbounds.workflows.pipeline import FitPlan, Out, Question, fitted, publish

FLOORS = (1, 10, 20, 50, 100)
PRINTED_WORDS, SAVED_WORDS = 7, 20
_NO_EVIDENCE = "This fit assumes anchors, so that is no evidence for them: see --check."


@dataclass
class AnchorSummary:
    paragraphs: list[str]
    warnings: list[str]
    tables: dict[str, pd.DataFrame]  # by the names of their files
    fit: AnchorFit | None = None

    def write(self, folder: Path) -> list[str]:
        """Return the names of the files."""
        names = [*(["model.npz"] if self.fit else []), *self.tables, "summary.txt"]
        text = "\n\n".join([*self.paragraphs, *(f"Warning: {each}" for each in self.warnings)])
        with creating(*(folder / name for name in names)) as partials:
            paths = dict(zip(names, partials, strict=True))
            if self.fit:
                anchors = {"anchors": np.array(self.fit.anchors)}
                write_arrays(paths["model.npz"], model_arrays(self.fit.model) | anchors)
            for name, table in self.tables.items():
                write_csv(table, paths[name])
            paths["summary.txt"].write_text(text + "\n", encoding="utf-8")
        return names


def summarise_anchor_fit(
    corpus: Corpus, new: Corpus | None, replicates: int | None, execution: Execution, **options: Any
) -> AnchorSummary:
    """``options`` are those of ``fit_anchors``. ``new`` documents get shares too, and the
    assumption is checked against so many simulated ``replicates``."""
    seed = options.setdefault("seed", 0)
    fit = fit_anchors(corpus, **options)
    topics, separable = _topic_table(fit, corpus), summarise_separability(fit.model, corpus)
    paragraphs = [
        f"{len(topics)} topics of {len(corpus.documents):,} documents and {len(corpus.terms):,} "
        f"terms; {fit.steps} EM steps; anchors {_origin(fit)}.",
        _topic_lines(topics, fit.model.top_words(PRINTED_WORDS)),
        f"Mean coherence: {topics['coherence'].mean():.3f} (NPMI of the top ten words: 0 if "
        "independent, 1 if always together).",
        _perplexity(corpus, options),
        f"{separable.paragraphs[0]}\n{_NO_EVIDENCE}",
    ]
    tables = {
        "topics.csv": topics,
        "shares.csv": _share_table(fit.model),
        "cooccurrence.csv": pd.DataFrame(fit.cooccurrence).reset_index(names="topic"),
        **separable.tables,
    }
    warnings = [*corpus.notes, *fit.warnings]
    if new is not None:
        tables["new_shares.csv"] = _share_table(scored := fit.shares_for(new))
        warnings += [f"In the new documents: {note}" for note in scored.notes]
    if replicates is not None:
        check = check_anchors(fit, corpus, replicates=replicates, seed=seed, **vars(execution))
        paragraphs.append(repr(check))
        tables["outside.csv"] = check.outside
    return AnchorSummary(paragraphs, warnings, tables, fit)


def summarise_separability(model: Factorization, corpus: Corpus) -> AnchorSummary:
    table = separability(model, corpus)
    reach = table["documents"].where(table["near_anchor"], 0)
    lines = ["Separability: topics with a near-anchor, P(topic | term) >= 0.9, in at least"]
    lines += [
        f"{floor:>7} {'document: ' if floor == 1 else 'documents:'} {(reach >= floor).sum():>4}"
        f" of {len(table)} ({(reach >= floor).mean():.0%})"
        for floor in FLOORS
        if floor <= len(corpus.documents)
    ]
    return AnchorSummary(["\n".join(lines)], [*corpus.notes], {"separability.csv": table})


def _perplexity(corpus: Corpus, options: dict[str, Any]) -> str:
    try:
        kept, held = hold_out(corpus, options["seed"])
        fit = fit_anchors(kept, **options)
        ours, plain = (
            completion_perplexity(topics, held, fit.alpha, options["seed"])
            for topics in (fit.model.topics, word_frequencies(kept.counts))
        )
    except InputError as error:
        return f"No held-out perplexity, since it needs a fit without a tenth of the data. {error}"
    return (
        f"Held-out perplexity: {ours:,.1f}, against {plain:,.1f} for word frequencies alone (lower "
        f"is better).\nIt is from a second fit that left out {held.shape[0]:,} of the documents."
    )


def _origin(fit: AnchorFit) -> str:
    if fit.supplied == len(fit.anchors):
        return "as given"
    rest = "as given, then " if fit.supplied else ""
    return f"{rest}from terms in {fit.floor:,} documents or more"


def _topic_table(fit: AnchorFit, corpus: Corpus) -> pd.DataFrame:
    columns = pd.Index(corpus.terms).get_indexer(fit.anchors)
    return pd.DataFrame(
        {
            "topic": range(len(columns)),
            "anchor": fit.anchors,
            "anchor_documents": np.bincount(corpus.counts.indices)[columns],
            "prevalence": np.average(fit.model.shares, axis=0, weights=corpus.lengths),
            "coherence": coherence(fit.model.topics, corpus.counts),
            "top_words": [" ".join(words) for words in fit.model.top_words(SAVED_WORDS)],
        }
    )


def _topic_lines(table: pd.DataFrame, top_words: list[list[str]]) -> str:
    width = max(map(len, ["anchor", *table["anchor"]]))
    lines = [
        f"{row.topic:>5}  {row.anchor:<{width}}  {row.prevalence:>6.1%}  {' '.join(words)}"
        for row, words in zip(table.itertuples(), top_words, strict=True)
    ]
    return "\n".join([f"topic  {'anchor':<{width}}   share  top words", *lines])


def _share_table(model: Factorization) -> pd.DataFrame:
    table = pd.DataFrame(model.shares, index=list(model.documents)).add_prefix("share_")
    return table.reset_index(names="document")


def compare_with_anchors(
    plan: FitPlan, anchors: Sequence[str] | None, dominance: float, question: Question, out: Out
) -> tuple[Bounds, AnchorFit, str]:
    """Exact anchors almost never hold at a draw, so they are imposed as dominant words.

    The run under them is kept in ``comparisons/anchored``, and has no range at draws where they
    cannot hold. The fits begin at random: from the anchors they would keep them.

    Returns the range with no assumption, the Anchor-Bayes fit, and the comparison in words.
    """
    plan = plan.with_options(start=RANDOM)
    trial = replace(question, restrictions=[DominantWords(plan.corpus.terms[0], level=dominance)])
    trial.rehearse(plan.corpus, plan.n_topics, 1)
    fit = fit_anchors(plan.corpus, plan.n_topics, anchors=anchors, seed=question.seed)
    rules = bind_restrictions([DominantWords(fit.anchors, level=dominance)], fit.model)
    with fitted(plan, question, out) as (folder, posterior):
        folder.require_nothing_lost(question.level, ["anchored"])
        folder.claim({"dominance": dominance})
        job = job_for(posterior, question)
        outcome = search_all(folder, job, {"anchored": under(job, rules)}, question, plan.corpus)
        point = all_values(job.problem.measures, fit.model.shares, fit.model.topics)
        table = _side_by_side(Bounds(StoredRun.of(folder, outcome)), point)
        result = publish(folder, outcome, anchored=table)
    lines = [_anchor_lines(posterior.mean(), fit.anchors, dominance)]
    for row in table.join(spoken_of(result.rows)["name"], how="inner").itertuples():
        lines += [
            f"\n{row.name}\n  no assumption       {interval(row.lower, row.upper)}",
            f"  anchors imposed     {_imposed(row)}",
            f"  Anchor-Bayes point  {number(row.anchor_bayes)}",
        ]
    caveat = "The point comes from other word probabilities, so it can lie outside both ranges."
    return result, fit, "\n".join([*lines, "", caveat])


def _anchor_lines(model: Factorization, anchors: Sequence[str], level: float) -> str:
    columns = model.topics[:, [model.terms.index(word) for word in anchors]]
    held = columns.max(axis=0) / columns.sum(axis=0)  # by each anchor's likeliest topic
    return (
        f"Anchors: {', '.join(anchors)}\nIn the first fit, {(held >= level).sum()} of {len(held)} "
        f"have {level:.0%} of their probability in one topic; the least has {held.min():.0%}."
    )


def _imposed(row: Any) -> str:
    if not row.anchors_hold:
        return "the fit contradicts them: no factorization that meets them was found"
    ends = interval(row.anchored_lower, row.anchored_upper)
    if row.anchors_hold == 1:
        return f"{ends}; they can hold at every draw"
    return (
        f"{ends}, in the {percent(row.anchors_hold)} of draws where they were found to hold\n"
        f"    those draws alone {interval(row.lower_where_held, row.upper_where_held)}, with no "
        "assumption"
    )


def _side_by_side(result: Bounds, point: Array) -> pd.DataFrame:
    rows, free, imposed = result.rows, result.found, result.comparisons["anchored"].found
    assert isinstance(free, Draws) and isinstance(imposed, Draws)
    held = imposed.feasible.astype(bool)
    return rows[["statistic", "item", "estimate", "lower", "upper"]].assign(
        anchored_lower=mean_over_draws(imposed.lower),
        anchored_upper=mean_over_draws(imposed.upper),
        anchors_hold=held.mean(),
        lower_where_held=mean_over_draws(free.lower[held]),
        upper_where_held=mean_over_draws(free.upper[held]),
        anchor_bayes=point,
    )[rows["focus"]]
