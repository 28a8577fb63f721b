"""English function words. Words with a subject, such as interest, state and value, are not here."""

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
