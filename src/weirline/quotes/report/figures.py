"""Numbers and spans as people read them. Real prices run from 5e-22 to 1e5, and changes to 1e18."""

from datetime import timedelta
from decimal import Decimal

PLAIN = (Decimal("1e-6"), Decimal("1e12"))  # beyond these, the zeros are too many to count


def price(value: float) -> str:
    """Five digits at least, and always the cents."""
    exact = Decimal(repr(value))
    return to_place(exact, min(exact.adjusted() - 4, -2 if exact < PLAIN[1] else exact.adjusted()))


def to_place(value: Decimal, place: int) -> str:
    """`value`, down to its digit for 10 ** place."""
    if not value:
        return "0"
    if PLAIN[0] <= abs(value) < PLAIN[1]:
        return f"{value:,.{max(0, -place)}f}"
    return f"{value:.{max(0, value.adjusted() - place)}e}".replace("e+", "e")


def change(percent: float | None) -> str:
    if percent is None:
        return ""
    return f"{percent:+,.2f}%" if abs(percent) < 1e6 else f"{percent:+.1e}%"


def span(length: timedelta) -> str:
    minutes = max(0, round(length / timedelta(minutes=1)))
    if minutes < 120:
        return f"{minutes} min"
    return f"{round(minutes / 60)} h" if minutes < 48 * 60 else f"{round(minutes / 1440):,} days"
