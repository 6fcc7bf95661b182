"""A modest source's blocks are kept after a pass, so that later passes read and parse nothing."""

from slopewise.sources.base import Block, Request

KEPT_CELLS = 12 * 2**20
_CELLS_IN_A_LEVEL = 8  # Even an empty string is as large as this many numbers.


class Keeper:
    """The blocks of the last pass that ended, if they fit."""

    def __init__(self) -> None:
        self._request = Request()
        self._blocks: list[Block] = []

    def blocks(self, request: Request) -> list[Block] | None:
        """None unless every column that the request names was kept."""
        numbers = {name: place for place, name in enumerate(self._request.numbers)}
        labels = {key: place for place, key in enumerate(label_keys(self._request))}
        wanted = label_keys(request)
        has_all = numbers.keys() >= set(request.numbers) and labels.keys() >= set(wanted)
        if request.whole_rows or not (self._blocks and has_all):
            return None
        return [
            Block(
                block.start,
                block.rows,
                [block.numbers[numbers[name]] for name in request.numbers],
                [block.labels[labels[key]] for key in wanted],
            )
            for block in self._blocks
        ]

    def keep(self, request: Request, blocks: list[Block]) -> None:
        self._request, self._blocks = request, blocks

    def forget(self) -> None:
        self._blocks = []


class Gathering:
    """The blocks of a pass under way. They are let go as soon as the whole looks too large."""

    def __init__(self, is_wanted: bool) -> None:
        self.is_wanted = is_wanted
        self.blocks: list[Block] = []
        self._cells, self._done = 0, 0.0

    def add(self, block: Block, share: float) -> None:
        """`share` is the block's part of the source, or 0 if there is no telling."""
        self._cells += block.rows * (len(block.numbers) + len(block.labels))
        for _, levels in block.labels:
            self._cells += _CELLS_IN_A_LEVEL * len(levels) + sum(map(len, levels)) // 8
        self._done += share
        self.blocks.append(block)
        if self._cells > KEPT_CELLS * min(1.25 * self._done or 1, 1):
            self.is_wanted, self.blocks = False, []


def label_keys(request: Request) -> list[tuple[str, bool]]:
    """Each column of labels, and whether it names groups."""
    return [(name, len(request.labels) - place <= request.ids) for place, name in enumerate(request.labels)]
