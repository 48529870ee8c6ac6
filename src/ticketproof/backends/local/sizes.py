"""How much work goes together on each kind of device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    batch: int  # tickets
    wave_tokens: int  # held in memory at once; a batch of long tickets goes in waves
    pass_tokens: int  # in one forward pass
    piece_tokens: int  # of one ticket in one attention call
    group_area: int  # queries times keys in one attention call
    spare_tokens: int  # a pass this small waits for memory, so drafts ride along for free


def sizes_for(device: str) -> Sizes:
    # A CPU wants work that stays in its caches; a GPU wants few, large calls.
    if device == "cpu":
        return Sizes(64, 24_000, 512, 256, 2048, 32)
    if device == "mps":
        return Sizes(64, 24_000, 2048, 1024, 1 << 20, 128)
    return Sizes(256, 96_000, 8192, 2048, 1 << 23, 1024)
