"""The settings that turn texts into counts, and the built-in stop words."""

import json
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import Stemmer

from topicbounds.core.errors import InputError, require_choice, require_count
from topicbounds.core.output import creating

RANKINGS = ("frequency", "documents", "tf-idf")
# Other programs' words: what each deletes from a text, and then what it takes for a word.
WORDS = {
    "scikit-learn": ("", r"\w\w+"),
    "stm": (r"(?!(?<=\w)-\w)[\p{P}\p{S}\d]", ".+"),
    "tm": (r"[\p{P}\p{S}\d]", ".+"),
    "quanteda": ("", r"\w+(?:[-'.\u2019]\w+)*"),
    "tidytext": ("", r"\w+(?:['.\u2019]\w+)*"),
    "gensim": ("", r"[^\W\d]+"),
    "MALLET": ("", r"\p{L}[\p{L}\p{P}]+\p{L}"),
    "spaces": ("", ".+"),
}
_FORMAT = 2
_SNOWBALL = (  # those that are in Snowball's list too, which R's tm, stm and quanteda use
    "a an the this that these those some any each no all both such other more most few own same",
    "i me my myself we our ours ourselves you your yours yourself yourselves",
    "he him his himself she her hers herself it its itself they them their theirs themselves",
    "who whom which what when where why how there here",
    "am is are was were be been being have has had having do does did doing",
    "would should cannot could not only very too again once",
    "about above after against at before below between by down during for from in into of off",
    "on out over through to under until up with and or but nor so if then than as because while",
    "i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he'd he'll she'd she'll",
    "they're they've they'd they'll it'll let's isn't aren't wasn't weren't hasn't haven't hadn't",
    "don't doesn't didn't won't wouldn't shan't shouldn't can't couldn't mustn't",
)
_FURTHER = (
    "another much many less either neither every mine us whose will shall can may might must also",
    "among onto toward towards upon within without yet whether though although unless since just",
)
SNOWBALL = frozenset(" ".join(_SNOWBALL).split())
ENGLISH = SNOWBALL.union(*map(str.split, _FURTHER))


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """How texts are counted. The steps run in the order of these parameters.

    tokenized: split at white space and take the tokens as they are: no stems or our stop words.
    keep_markup: count links, HTML, retweet marks, copyright notices and placeholders.
    words: find words as another program does, such as 'scikit-learn', 'gensim' or 'stm'.
    keep_case: do not turn capitals into small letters.
    language: a Snowball stemmer's name. None turns off stems and stop words.
    keep_numbers: keep words that have a digit in them.
    min_length: drop words of fewer letters.
    stop_words: by default a short list of function words for English, and otherwise none.
    stem: reduce words to their stems.
    bigrams, trigrams: join this many of the most frequent pairs and triples into single terms.
    exclude: stems or phrases to drop.
    min_count, min_documents: drop terms that have fewer tokens, or are in fewer documents.
    max_share: drop terms that are in a larger share of the documents.
    max_terms, rank_by: keep this many terms, the highest by 'frequency', 'documents' or 'tf-idf'.
    phrases, vocabulary: fixed lists that replace the choices above them. A counted corpus has its
        settings as ``preparation`` with these two filled in, so that new texts are counted alike.
    """

    tokenized: bool = False
    keep_markup: bool = False
    words: str | None = None
    keep_case: bool = False
    language: str | None = "english"
    keep_numbers: bool = False
    min_length: int = 2
    stop_words: tuple[str, ...] | None = None
    stem: bool = True
    bigrams: int = 0
    trigrams: int = 0
    exclude: tuple[str, ...] = ()
    min_count: int = 1
    min_documents: int = 1
    max_share: float = 1.0
    max_terms: int | None = None
    rank_by: str = "frequency"
    phrases: tuple[tuple[str, ...], ...] | None = None
    vocabulary: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        language, known = str(self.language).lower(), [*Stemmer.algorithms(), "none"]
        if language not in known:
            choices = ", ".join(known)
            raise InputError(f"There is no stemmer for {self.language!r}. Choose from {choices}.")
        object.__setattr__(self, "language", None if language == "none" else language)
        for name in ("stop_words", "exclude", "vocabulary"):
            if (words := getattr(self, name)) is not None:
                object.__setattr__(self, name, _words(name, words))
        if self.phrases is not None:
            phrases = tuple(_words("phrases", each) for each in self.phrases)
            if not all(len(each) in (2, 3) for each in phrases):
                raise InputError("Each phrase must be a list of two or three terms.")
            object.__setattr__(self, "phrases", phrases)
        if self.words is not None:
            require_choice("words", self.words, WORDS)
        require_choice("rank_by", self.rank_by, RANKINGS)
        for name in ("bigrams", "trigrams", "min_length", "min_count", "min_documents"):
            require_count(name, getattr(self, name), least=int(name.startswith("min_")))
        if self.max_terms is not None:
            require_count("max_terms", self.max_terms)
        if not isinstance(self.max_share, Real) or not 0 < self.max_share <= 1:
            raise InputError(f"max_share must be above 0 and at most 1, not {self.max_share!r}.")

    @property
    def stemmer(self) -> str | None:
        """The language that terms are stemmed in, if they are."""
        return self.language if self.stem and not self.tokenized else None

    def save(self, path: str | Path) -> None:
        """Write the settings as JSON, never over an existing file."""
        with creating(Path(path)) as (partial,):
            partial.write_text(as_json(self, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, path: str | Path) -> "Preparation":
        """Read the settings that `save` or the count command wrote."""
        return from_json(Path(path).read_bytes(), path)


def as_json(preparation: Preparation, indent: int | None = None) -> str:
    settings = {"format": _FORMAT, **vars(preparation)}
    return json.dumps(settings, indent=indent, default=lambda number: number.item())


def from_json(text: str | bytes, source: object = "The model") -> Preparation:
    try:
        settings = json.loads(text)
        if (format := settings.pop("format", None)) not in (1, _FORMAT):
            raise ValueError(f"its format is not {_FORMAT}")
        settings.setdefault("keep_markup", format == 1)  # which had no such step
        return Preparation(**settings)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{source} does not hold text settings ({str(error).rstrip('.')}). Give the "
            ".settings.json file that `topicbounds count` wrote."
        ) from None


def _words(name: str, words: object) -> tuple[str, ...]:
    if isinstance(words, str | Path) or not hasattr(words, "__iter__"):
        raise InputError(f"{name} must be a list of words, not {words!r}.")
    texts = map(str, words)
    return tuple(sorted(texts) if isinstance(words, set | frozenset) else texts)
