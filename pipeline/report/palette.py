"""The colours of classes and runs, on both pages."""

# Okabe and Ito's, which people with colour blindness tell apart, and four more that show on white and on black.
COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#0072b2", "#56b4e9", "#c2255c", "#999933", "#8566e0", "#96613d")


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]
