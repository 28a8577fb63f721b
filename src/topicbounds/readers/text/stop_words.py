"""English function words. Words with a subject, such as interest, state and value, are not here."""

_GROUPS = (
    "a an the this that these those some any each every either neither no all both such other",
    "another much many more most few less own same",
    "i me my mine myself we us our ours ourselves you your yours yourself yourselves",
    "he him his himself she her hers herself it its itself they them their theirs themselves",
    "who whom whose which what when where why how there here",
    "am is are was were be been being have has had having do does did doing",
    "will would shall should can cannot could may might must",
    "about above after against among at before below between by down during for from in into of",
    "off on onto out over through to toward towards under until up upon with within without",
    "and or but nor so yet if then than as because while whether though although unless since",
    "not only also just very too again once",
    "i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he'd he'll she'd she'll",
    "they're they've they'd they'll it'll let's isn't aren't wasn't weren't hasn't haven't hadn't",
    "don't doesn't didn't won't wouldn't shan't shouldn't can't couldn't mustn't",
)
ENGLISH = frozenset(" ".join(_GROUPS).split())
# Those that Snowball's list lacks, which R's tm, stm and quanteda use.
_FURTHER = (
    "another much many less either neither every mine us whose will shall can may might must",
    "among onto toward towards upon within without yet whether though although unless since",
    "also just",
)
NOT_SNOWBALL = frozenset(" ".join(_FURTHER).split())
