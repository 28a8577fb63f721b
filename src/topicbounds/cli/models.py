"""The commands that save or show a model: ``fit``, ``score``, ``topics`` and ``anchors``."""

import argparse
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import topicbounds as tb
from topicbounds.cli.arguments import (
    open_execution,
    read_corpus,
    read_fit_plan,
    read_fitted,
    read_inputs,
)
from topicbounds.cli.flags import FIT_OPTIONS, given
from topicbounds.cli.terminal import ProgressLine, say, tell
from topicbounds.core.corpus import filtered, in_terms, without_unused_terms
from topicbounds.core.errors import InputError
from topicbounds.core.metadata import columns
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import point_of
from topicbounds.core.parallel import Execution
from topicbounds.fit.planning import CHOSEN
from topicbounds.fit.priors import recorded_prior
from topicbounds.fit.topics import dead_topic_warnings, without_dead_topics
from topicbounds.readers.files import reading
from topicbounds.readers.texts import CountedTexts
from topicbounds.results.summary import WIDTH
from topicbounds.results.wording import counted, number
from topicbounds.store.stored_audit import recurrence_in
from topicbounds.store.stored_run import stored_corpus
from topicbounds.store.topic_labels import labels_file, save_topic_names
from topicbounds.workflows.anchors import summarise_anchor_fit, summarise_separability
from topicbounds.workflows.bias import prior_warnings
from topicbounds.workflows.fit import save_ensemble, save_fits, save_model
from topicbounds.workflows.score import score_corpus, unknown_share
from topicbounds.workflows.to_code import draw_to_code

WORKSPACE = (
    "This folder is your workspace: it keeps the ids, the word counts and every other column, so "
    "do not publish it. An audit's folder keeps only the columns that it uses."
)
_MOSTLY_UNKNOWN = (
    "Most words are not among the model's terms, so the shares rest on few. Check that the "
    "documents are of the model's kind, and were counted alike."
)
_LONGEST_ID = 24
_ANCHOR_OPTIONS = ("anchors", "method", "recovery", "floor", "steps", "alpha", "seed")


def fit(arguments: argparse.Namespace) -> None:
    corpus = read_corpus(arguments)
    if arguments.where is not None:
        corpus = without_unused_terms(filtered(corpus, arguments.where))
    tell("Note", corpus.notes)
    stated = given(arguments, *FIT_OPTIONS).keys() - {"fits"}
    with open_execution(arguments) as execution:
        if stated or 1 in (arguments.fits, arguments.topics):
            posterior = save_fits(read_fit_plan(arguments, corpus), arguments.out, execution)
            model = "The best"
        else:
            options = given(arguments, "topics", "fits", "draws", "seed")
            posterior = save_ensemble(corpus, arguments.out, execution, **options)
            model = "Their consensus"
    chosen = filter(None, [posterior.settings.get(CHOSEN)])
    say(f"{_size(posterior)} {model} is {arguments.out / 'model.npz'}.", *chosen, WORKSPACE)
    dead = dead_topic_warnings(posterior.mean())
    tell("Warning", [*posterior.warnings, *dead, *prior_warnings(posterior, corpus.counts)])
    folder = shlex.quote(str(arguments.out))
    print(
        f"\nNext: topicbounds topics {folder}\n"
        f"      topicbounds audit --model {folder} --regress FORMULA --out DIR\n"
        f"      topicbounds run --model {folder} --regress FORMULA --out DIR"
    )


def _size(posterior: tb.Posterior) -> str:
    settings, priors = posterior.settings, []
    for name in ("alpha", "eta"):
        values = np.ravel(recorded_prior(posterior, name))
        ends = dict.fromkeys(number(each, 3) for each in (values.min(), values.max()))
        priors.append(f"{name} {' to '.join(ends)}{' (learnt)' * (f'learnt_{name}' in settings)}")
    kind = "variational fit" if settings["method"] == "variational" else "Gibbs chain"
    return (
        f"Saved {counted(len({fit.group for fit in posterior.fits}), kind)} of "
        f"{counted(settings['topics'], 'topic')} to {len(posterior.documents):,} documents and "
        f"{len(posterior.terms):,} terms, with {' and '.join(priors)}."
    )


def score(arguments: argparse.Namespace) -> None:
    if arguments.input is None or arguments.model is None:
        raise InputError("Give the new counts or texts, and a fitted model with --model.")
    model = read_fitted(arguments)
    corpus = read_corpus(arguments, model)
    if arguments.where is not None:
        corpus = filtered(corpus, arguments.where)
    with reading(f"{arguments.input} and {arguments.model}"):
        scored, known = score_corpus(model, corpus, arguments.alpha)
    save_model(scored, known, arguments.out)
    tell("Note", scored.notes)
    tell("Warning", [_MOSTLY_UNKNOWN] * bool(unknown_share(corpus, known) > 1 / 2))
    scores = f"Scored {len(scored.documents):,} documents under {len(scored.topics)} topics."
    print(f"{scores} Their shares are in {arguments.out / 'shares.csv'} and model.npz.")
    say(WORKSPACE, "")
    folder = shlex.quote(str(arguments.out))
    print(f"Next: topicbounds audit --model {folder} --regress FORMULA --out DIR")


def topics(arguments: argparse.Namespace) -> None:
    path = arguments.model.expanduser()
    options = given(arguments, "shares", "vocabulary", "metadata")
    model = point_of(tb.read_model(path, **options))
    if arguments.label:
        save_topic_names(labels_file(path), model, _changes(arguments.label))
        model = point_of(tb.read_model(path, **options))
    if (arguments.to_code, arguments.out, arguments.texts) != (None,) * 3:
        _to_code(model, arguments)
        return
    if arguments.drop_dead is not None:
        path, model = arguments.drop_dead, _drop_dead(model, path, arguments.drop_dead)
    print("\n".join(_listing(model, arguments.words, arguments.show, recurrence_in(path))))
    again = f"topicbounds topics {shlex.quote(str(path))}"
    for warning in dead_topic_warnings(model):
        tell("Warning", [f"{warning.fact} To drop them: {again} --drop-dead DIR"])
    edit = f", or edit {labels_file(path)}" if labels_file(path).exists() else ""
    print("\nA formula takes share(NUMBER) or share(LABEL).")
    print(f"To label: {again} --label 0=LABEL{edit}")


def _to_code(model: tb.Factorization, arguments: argparse.Namespace) -> None:
    if arguments.to_code is None or arguments.out is None or arguments.drop_dead is not None:
        raise InputError("To draw documents, give --to-code N, --out FILE.csv and no --drop-dead.")
    out = arguments.out
    count, earlier, has_texts = draw_to_code(model.labels, arguments.to_code, out, arguments.texts)
    if not has_texts:
        tell("Note", ["This model knows of no texts, so only ids were written. --texts adds them."])
    folder, file = shlex.quote(str(arguments.model)), shlex.quote(str(out))
    print(
        f"{out} has {count:,} {'further ' * bool(earlier)}documents, drawn at random.\n"
        "Code them from the top, skipping none: a number, or yes or no, in the empty column.\n"
        "The same command adds a further batch to the file.\n\n"
        f'Next: topicbounds audit --model {folder} --metadata {file} --regress "coded(code) ~ X" '
        "--out DIR"
    )


def _changes(texts: Sequence[str]) -> dict[int, str]:
    parts = [text.partition("=") for text in texts]
    changes = {int(n): as_text(label) for n, sign, label in parts if sign and n.strip().isdecimal()}
    if len(changes) < len(parts):
        raise InputError("Write --label as NUMBER=LABEL, such as 3=inflation, once for each topic.")
    return changes


def _drop_dead(model: tb.Factorization, source: Path, out: Path) -> tb.Factorization:
    live = without_dead_topics(model)
    if len(live.topics) == len(model.topics):
        raise InputError(f"{source} has no dead topics. Use it as it is.")
    save_model(live, stored_corpus(source, live.labels), out)
    print(f"Saved {len(live.topics)} of {len(model.topics)} topics in {out}, numbered as below.\n")
    return live


def _listing(
    model: tb.Factorization, words: int | None, column: str | None, recurrence: Sequence[float]
) -> Iterator[str]:
    """Two lines a topic; more if a number of words is asked for."""
    table, shown = tb.describe_topics(model, 12 if words is None else words), _shown(model, column)
    sizes = *model.topics.shape, len(model.shares)
    yield ", ".join(map(counted, sizes, ("topic", "term", "document"))) + "\n"
    heading = "share" + "  recurs" * bool(recurrence)
    rows = [("topic", heading, ["top words"], ["most distinctive words"], "top documents")]
    for row in table.itertuples():
        name = " ".join(filter(None, [f"{row.topic:>2}", row.label, "DEAD" * row.dead]))
        share = f"{row.prevalence:>5.1%}" + (f"{recurrence[row.topic]:>8.0%}" if recurrence else "")
        documents = ", ".join(shown[each] for each in row.top_documents)
        rows.append((name, share, row.top_words, row.distinctive_words, documents))
    indent = len(heading) + 4
    left, right = (max(len(row[at]) for row in rows) for at in (0, 4))
    room = WIDTH - left - indent if words is None else None
    for name, share, top, distinctive, documents in rows:
        yield f"{name:<{left}}  {share}  {_joined(top, room)}"
        beside = room and max(room - right - 4, 0)
        yield f"{'':<{left + indent}}{_joined(distinctive, beside):<{beside or 0}}  [{documents}]"
    if recurrence:
        yield "\nRecurs: the share of independent fits that have the topic. An audit needs half."


def _shown(model: tb.Factorization, column: str | None) -> dict[str, str]:
    values = model.documents if column is None else columns.column(model.metadata, column)
    texts = (" ".join(as_text(each).split()) for each in values)
    cut = (x if len(x) <= _LONGEST_ID else f"{x[: _LONGEST_ID - 3]}..." for x in texts)
    return dict(zip(model.documents, cut, strict=True))


def _joined(words: Sequence[str], room: int | None) -> str:
    """As many as there is room for, and at least four."""
    count = len(words)
    while room is not None and count > 4 and len(", ".join(words[:count])) > room:
        count -= 1
    return ", ".join(words[:count])


def anchors(arguments: argparse.Namespace) -> None:
    _check_anchor_flags(arguments)
    (corpus, model), out = read_inputs(arguments), arguments.out
    assert corpus is not None
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another.", see="--out")
    if model is None:
        new = None if arguments.new is None else _read_new(corpus, arguments)
        execution = Execution(arguments.workers, None, ProgressLine())
        options = _anchor_options(corpus, arguments)
        summary = summarise_anchor_fit(corpus, new, arguments.check, execution, **options)
    else:
        summary = summarise_separability(point_of(model), corpus)
    written = summary.write(out)
    if fit := summary.fit:
        from topicbounds.report.cooccurrence import plot_cooccurrence
        from topicbounds.report.figures import save_figure

        save_figure(plot_cooccurrence(fit.cooccurrence, fit.anchors), out / "cooccurrence.png")
        written.append("cooccurrence.png")
    print("\n\n".join([*summary.paragraphs, f"Wrote {', '.join(written)} in {out}"]))
    tell("Warning", summary.warnings)


def _check_anchor_flags(arguments: argparse.Namespace) -> None:
    if arguments.input is None:
        raise InputError("Give a file of counts or texts; with --model, those it was fitted to.")
    if arguments.model is not None:
        if wrong := list(given(arguments, "topics", *_ANCHOR_OPTIONS, "check", "new")):
            raise InputError(f"--{wrong[0]} does not apply with --model. Leave one of them out.")
    elif arguments.topics is None and arguments.anchors is None:
        raise InputError("Give the number of topics with --topics, or their --anchors.")


def _anchor_options(corpus: tb.Corpus, arguments: argparse.Namespace) -> dict[str, Any]:
    options = given(arguments, "topics", *_ANCHOR_OPTIONS)
    if arguments.anchors is not None:  # other commands separate words by commas
        lists = ([text] if text in corpus.terms else text.split(",") for text in arguments.anchors)
        options["anchors"] = [name for names in lists for name in names]
        options.setdefault("topics", len(options["anchors"]))
    return options


def _read_new(corpus: tb.Corpus, arguments: argparse.Namespace) -> tb.Corpus:
    """Texts are counted with the first corpus's stems, phrases and vocabulary."""
    if isinstance(corpus, CountedTexts):
        options = given(arguments, "split", "merge", "encoding")
        options |= {"text_column": arguments.text, "id_column": arguments.id}
        new: tb.Corpus = tb.count_texts(Path(arguments.new), corpus.preparation, **options)
    else:
        options = given(arguments, "vocabulary", "format", "transpose", "encoding")
        new = tb.read_counts(arguments.new, **options)
    with reading(arguments.new):
        return in_terms(new, corpus.terms)
