"""One colour per stage, slot state and cause, for the terminal and the pages.

They are Okabe and Ito's set, which the colour-blind can tell apart, and greys. A word has one colour everywhere.
"""

_ORANGE = "#E69F00"
_SKY = "#56B4E9"
_GREEN = "#009E73"
_YELLOW = "#F0E442"
_BLUE = "#0072B2"
_VERMILION = "#D55E00"
_PURPLE = "#CC79A7"
_GREY = "#999999"
_DARK_GREY = "#5C5C5C"

STAGE_COLOURS = {
    "blocked": _GREY,
    "queued": _ORANGE,
    "provisioning": _SKY,
    "starting": _BLUE,
    "running": _GREEN,
    "suspended": _YELLOW,
    "finishing": _PURPLE,
    "killing": _VERMILION,
    "booting": _SKY,
    "stopping": _PURPLE,
    "down": _GREY,
}

SLOT_COLOURS = {"booting": _SKY, "busy": _GREEN, "idle": _YELLOW, "stopping": _PURPLE}

CAUSE_COLOURS = {
    **SLOT_COLOURS,
    "too_few": _ORANGE,
    "unrequested": _BLUE,
    "no_workers": _VERMILION,
    "unknown": _GREY,
    "expired": _DARK_GREY,
}
