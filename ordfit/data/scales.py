"""Standard rating scales, from which an order is suggested for a text response. It is never assumed."""

import json
from collections.abc import Sequence
from functools import cache

from ordfit.data.labels import Label, distinct, letters_and_digits
from ordfit.data.missing_labels import find_non_answers
from ordfit.wording import listing, quote

_MAX_LABELS = 30

# In a scale, " < " stands between ranks, and "|" between wordings that have no agreed order among themselves.
# Strongest first. A pole's own word, with nothing before it, ranks at "{}".
_DEGREES = (
    "very strongly {} < completely {}|totally {}|extremely {}|entirely {}|definitely {}|{} completely"
    " < strongly {}|very {}|highly {}|{} strongly|{} a lot|much {}|very much {}"
    " < {}|mostly {}|quite {}"
    " < moderately {}|{} moderately|fairly {}|rather {}"
    " < somewhat {}|{} somewhat|tend to {}|partly {}|partially {}|probably {}"
    " < slightly {}|{} slightly|mildly {}|a little {}|{} a little|a bit {}"
)
_POLES = (
    ("disagree", "agree"), ("dissatisfied", "satisfied"), ("unsatisfied", "satisfied"),
    ("unlikely", "likely"), ("unimportant", "important"), ("difficult", "easy"), ("hard", "easy"),
    ("unhappy", "happy"), ("oppose", "support"), ("oppose", "favor"), ("oppose", "favour"),
    ("disapprove", "approve"), ("negative", "positive"), ("bad", "good"), ("worse", "better"),
    ("dislike", "like"), ("uncomfortable", "comfortable"), ("ineffective", "effective"),
    ("unhelpful", "helpful"), ("unacceptable", "acceptable"), ("unsafe", "safe"), ("false", "true"),
    ("untrue", "true"), ("unclear", "clear"), ("unfair", "fair"), ("inaccurate", "accurate"),
    ("unfavorable", "favorable"), ("unfavourable", "favourable"), ("inappropriate", "appropriate"),
)  # fmt: skip
_MIDPOINTS = (
    "neither {0} nor {1}|neither {1} nor {0}|neither {0} or {1}|neither {1} or {0}|neither|neutral|undecided|"
    "uncertain|unsure|not sure|about the same|the same|same|no change|unchanged"
)
_AMOUNTS = (
    "not at all {0}|not {0} at all < not {0} < not very {0}|not so {0}|not too {0}"
    " < slightly {0}|a little {0}|a bit {0} < somewhat {0} < moderately {0}|fairly {0} < {0}|quite {0}"
    " < very {0}|highly {0} < extremely {0}|completely {0}"
)
_QUALITIES = (
    "", "important", "satisfied", "likely", "confident", "useful", "helpful", "interested", "concerned",
    "worried", "familiar", "effective", "happy", "difficult", "easy", "well", "aware", "comfortable", "true",
)  # fmt: skip
_OTHERS = (
    "never < almost never|hardly ever|very rarely < rarely|seldom < occasionally < sometimes"
    " < about half the time < often|frequently < very often|very frequently|usually|most of the time"
    " < almost always|nearly always < always",
    "none of the time < a little of the time < some of the time < a good bit of the time"
    " < most of the time < all of the time",
    "not at all < several days < more than half the days < nearly every day",
    "never < less than monthly|less than once a month|yearly < monthly|once a month < a few times a month"
    " < weekly|once a week < a few times a week|several times a week < daily|every day|once a day"
    " < several times a day",
    "terrible|awful < very poor|very bad < poor|bad < below average"
    " < fair|average|ok|okay|acceptable|satisfactory|neutral < above average < good < very good < excellent"
    " < outstanding",
    "none|absent|normal < minimal|very mild < mild|slight < moderate < moderately severe < severe|marked"
    " < very severe|extreme",
    "none < very low < low < medium|moderate|average|middle < high < very high",
    "not at all|none|none at all < very little < a little|a little bit|slightly < somewhat|some"
    " < moderately|a moderate amount < quite a bit|quite a lot < a lot|much < very much|a great deal"
    " < extremely|completely",
    "definitely not < probably not < might or might not|possibly|maybe < probably|probably yes"
    " < definitely|definitely yes",
    "no < maybe < yes",
    "too little < about right < too much",
    # German, French and Spanish: agreement, satisfaction, frequency and quality.
    "stimme überhaupt nicht zu|stimme gar nicht zu < stimme nicht zu < stimme eher nicht zu"
    " < teils teils|weder noch|neutral < stimme eher zu < stimme zu < stimme voll zu|stimme voll und ganz zu",
    "trifft überhaupt nicht zu|trifft gar nicht zu < trifft nicht zu < trifft eher nicht zu"
    " < teils teils|weder noch < trifft eher zu < trifft zu < trifft voll zu|trifft voll und ganz zu",
    "sehr unzufrieden < unzufrieden < eher unzufrieden < teils teils|weder noch|neutral < eher zufrieden"
    " < zufrieden < sehr zufrieden",
    "nie < selten < manchmal|gelegentlich < oft|häufig < sehr oft < immer",
    "sehr schlecht < schlecht < mittel|mittelmäßig < gut < sehr gut < ausgezeichnet",
    "pas du tout d'accord < pas d'accord < plutôt pas d'accord < ni d'accord ni pas d'accord|neutre"
    " < plutôt d'accord < d'accord < tout à fait d'accord",
    "très insatisfait|pas du tout satisfait < insatisfait < plutôt insatisfait|peu satisfait"
    " < ni satisfait ni insatisfait|neutre < plutôt satisfait|assez satisfait < satisfait < très satisfait",
    "jamais < rarement < parfois < souvent < très souvent < toujours",
    "très mauvais < mauvais < moyen < bon < très bon < excellent",
    "totalmente en desacuerdo|muy en desacuerdo < en desacuerdo < ni de acuerdo ni en desacuerdo|neutral"
    " < de acuerdo < muy de acuerdo|totalmente de acuerdo",
    "muy insatisfecho < insatisfecho < ni satisfecho ni insatisfecho|neutral < satisfecho < muy satisfecho",
    "nunca < casi nunca|rara vez < a veces < a menudo|con frecuencia < casi siempre < siempre",
    "muy malo < malo < regular < bueno < muy bueno < excelente",
)


def suggest_order(labels: Sequence[Label]) -> list[Label] | None:
    """The labels that are answers, lowest first, if the standard scales that have them all agree on it."""
    if len(labels) > _MAX_LABELS:
        return None
    non_answers = find_non_answers(labels)
    keys = {label: letters_and_digits(str(label)) for label in distinct(labels) if label not in non_answers}
    orders = set()
    for scale in _scales():
        ranked = {scale[key]: label for label, key in keys.items() if key in scale}
        if len(ranked) == len(keys) > 1:
            orders.add(tuple(ranked[rank] for rank in sorted(ranked)))
    return list(orders.pop()) if len(orders) == 1 else None


def suggested_levels(name: str, labels: Sequence[Label]) -> str | None:
    """That order as a job's field, ready to paste."""
    order = suggest_order(labels)
    return None if order is None else f'"levels": {json.dumps({name: order}, ensure_ascii=False)}'


def ask_for_order(name: str, labels: Sequence[Label]) -> str:
    """What to say of a response that is text in no known order."""
    found = f"The response {quote(name)} is text, with the labels {listing(labels, most=_MAX_LABELS)}."
    if field := suggested_levels(name, labels):
        return f"{found} They look like a standard scale. If this is their order, lowest first, set {field}."
    field = f'"levels": {{{quote(name)}: […]}}'
    return f"{found} Give their order, lowest first, as {field}; labels are never sorted."


@cache
def _scales() -> list[dict[str, int]]:
    """In each scale, every wording's rank."""
    degrees = _DEGREES.split(" < ")
    scales = [text.split(" < ") for text in (*map(_AMOUNTS.format, _QUALITIES), *_OTHERS)]
    for low, high in _POLES:
        below, above = ([degree.replace("{}", pole) for degree in degrees] for pole in (low, high))
        scales.append([*below, _MIDPOINTS.format(low, high), *reversed(above)])
    return [
        {key: rank for rank, tied in enumerate(scale) for key in _keys(tied.split("|"))} for scale in scales
    ]


def _keys(wordings: Sequence[str]) -> list[str]:
    return [key for key in map(letters_and_digits, wordings) if key]
