"""``topicbounds topics``: list, label or drop a model's topics, or draw documents to code."""

import argparse
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import topicbounds as tb
from topicbounds.cli.flags import given
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError
from topicbounds.core.metadata import columns
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.posterior import point_of
from topicbounds.fit.usage import dead_topic_warnings, without_dead_topics
from topicbounds.readers.models.files import stored_corpus
from topicbounds.results.summary import WIDTH
from topicbounds.results.wording import counted
from topicbounds.store.stored_audit import recurrence_in
from topicbounds.store.topic_labels import labels_file, save_topic_names
from topicbounds.workflows.fit import save_model
from topicbounds.workflows.to_code import draw_to_code

_LONGEST_ID = 24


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
