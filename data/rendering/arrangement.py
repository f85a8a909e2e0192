"""How a site's parts lie and what colours they have, as far as its photos tell."""

from typing import NamedTuple


class Arrangement(NamedTuple):
    """The defaults are for a site of which nothing is known."""

    heaped: float = 0.7  # the share of images in which parts may touch and lie on each other
    aligned: tuple[float, float] = (
        0.05,
        0.05,
    )  # the shares of parts that lie across the frame and down it, as on a belt
    colours: tuple[tuple[int, ...], ...] = ()  # RGB, of parts in the photos


UNKNOWN = Arrangement()
