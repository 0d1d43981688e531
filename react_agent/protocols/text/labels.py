"""The labels that divide a completion into sections."""

import re

LABEL = re.compile(
    r"""^[ \t>*_#`-]{0,12} (?:\d{1,2}[.)][ *]{1,3})?
    (?: (?P<label> thought | action[ _]input | action | observation | (?:final[ ])?answer )
        (?:[ ]?\d{1,2})? [*_]{0,3} [ ]? [:：] (?:[*_]{1,3}(?=\s|$))?
      | (?P<pause> pause ) [ \t*_`.\r]{0,8}
        (?:$ | (?=observation|<[|｜]|</s>|<end_of_turn>)) )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def get_label_name(label: re.Match[str] | None) -> str:
    """Return the label in lower case, such as "action" or "pause". "Final Answer" is "answer"."""
    return (label["label"] or label["pause"]).lower().removeprefix("final ") if label else ""
