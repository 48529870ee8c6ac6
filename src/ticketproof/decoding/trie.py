"""A token trie over a finite list of answers."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from ticketproof.decoding.mask import DecodingError, Tokens


class Trie:
    """A node: `children` continue an answer, and `eos` is empty unless one ends here."""

    __slots__ = ("children", "eos")

    def __init__(self) -> None:
        self.children: dict[int, Trie] = {}
        self.eos: Collection[int] = ()

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]], eos: Collection[int]) -> "Trie":
        root = cls()
        for sequence in sequences:
            if not sequence or any(token in eos for token in sequence):
                raise ValueError("an answer must have tokens, and EOS may not be one of them")
            node = root
            for token in sequence:
                if token not in node.children:
                    node.children[token] = cls()
                node = node.children[token]
            node.eos = eos
        if not root.children or not eos:
            raise ValueError("a trie needs an answer and an EOS token")
        return root

    def allowed(self) -> Tokens:
        return np.array(sorted([*self.children, *self.eos]))

    def permits(self, token: int) -> bool:
        return token in self.children or token in self.eos

    def forced(self) -> int | None:
        if len(self.children) + bool(self.eos) > 1:
            return None
        return min(self.children or self.eos)

    def advance(self, token: int) -> "Trie":
        if token not in self.children:
            raise DecodingError(f"token {token} does not continue any answer")
        return self.children[token]
