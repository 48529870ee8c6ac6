"""Greedy decoding of a packed batch, asking the model only where it has a choice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from ticketproof.backends.local.generation import Generation
from ticketproof.backends.local.head import Head, Outcome
from ticketproof.backends.local.packing import Context, Packer, Span
from ticketproof.decoding import DecodingError, State

_ORDERS = (6, 3, 2)  # tokens of context, longest first

_MAX_GUESSES = 8
_WORTH_A_TOKEN = 0.8  # the chance that a guess must have when the pass is full


class Guesser:
    """Counts what followed each few tokens: in the prompts, and in the batch's answers so far."""

    def __init__(self) -> None:
        self._followers: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, sequence: Sequence[int], start: int = 0) -> None:
        for order in _ORDERS:
            for end in range(max(start, order), len(sequence)):
                self._followers[tuple(sequence[end - order : end])][sequence[end]] += 1

    def guess(self, sequence: Sequence[int]) -> tuple[int, float] | None:
        """The likeliest next token, and roughly how often such a guess is right."""
        for order in _ORDERS:
            if followers := self._followers.get(tuple(sequence[-order:])):
                [(token, count)] = followers.most_common(1)
                return token, count / (followers.total() + 1 / order**2 * 4)
        return None


@dataclass
class _Step:
    """One ticket's part in a pass: a choice to make, and more if the guesses prove right."""

    generation: Generation
    context: Context
    tokens: list[int] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    guesses: list[int] = field(default_factory=list)


def decode_packed(
    packer: Packer,
    head: Head,
    known: Iterable[Sequence[int]],
    generations: Sequence[Generation],
    spare_tokens: int,
    close: float,
) -> None:
    """`known` are tokens to guess from. A choice that leads by less than `close` is made again."""
    active = [(generation, packer.context(generation.prompt)) for generation in generations]
    guesser = Guesser()
    for sequence in known:
        guesser.learn(sequence)
    for generation, context in active:
        guesser.learn(
            generation.prompt[-256:], context.shared - max(0, len(generation.prompt) - 256)
        )

    def settle(generation: Generation, choice: Outcome) -> Outcome:
        """Make a close choice again from the ticket alone, so no neighbour or draft can tip it."""
        if isinstance(choice, DecodingError) or choice.lead >= close:
            return choice
        context = packer.context(generation.prompt)
        tokens = (generation.prompt + generation.tokens)[len(context) :]
        hidden = packer.run([Span(context, tokens, [len(tokens) - 1])], alone=True)
        return head.choose(hidden, [generation.state])[0]

    while active := [pair for pair in active if pair[0].push_forced()]:
        # The emptier the pass, the less a wrong guess costs.
        worth = _WORTH_A_TOKEN * min(1, len(active) / spare_tokens) ** 0.5
        steps = [_plan(generation, context, guesser, worth) for generation, context in active]
        hidden = packer.run([Span(step.context, step.tokens, step.reads) for step in steps])
        choices = iter(head.choose(hidden, [state for step in steps for state in step.states]))
        for step in steps:
            _accept(step, list(islice(choices, len(step.states))), guesser, settle)


def _plan(generation: Generation, context: Context, guesser: Guesser, worth: float) -> _Step:
    step = _Step(generation, context)
    ahead = replace(generation, tokens=generation.tokens.copy())
    chance = 1.0
    while True:
        sequence = ahead.prompt + ahead.tokens
        step.tokens = sequence[len(context) :]
        step.reads.append(len(step.tokens) - 1)
        step.states.append(ahead.state)
        if _follows_draft(ahead):
            token = generation.draft[len(ahead.tokens)]
        else:
            token, odds = guesser.guess(sequence) or (0, 0.0)
            chance *= odds
            if chance < worth or len(step.guesses) >= _MAX_GUESSES:
                return step
        if not ahead.state.permits(token):
            return step
        ahead.push(token)
        if not ahead.push_forced():
            return step
        step.guesses.append(token)


def _follows_draft(generation: Generation) -> bool:
    done, draft = len(generation.tokens), generation.draft
    return done < len(draft) and generation.tokens == draft[:done]


def _accept(
    step: _Step,
    choices: list[Outcome],
    guesser: Guesser,
    settle: Callable[[Generation, Outcome], Outcome],
) -> None:
    generation = step.generation
    known = len(generation.prompt) + len(generation.tokens)
    for choice, guess in zip(choices, [*step.guesses, None], strict=True):
        seen = len(generation.prompt) + len(generation.tokens)
        generation.take(settle(generation, choice))
        if generation.finish_reason or generation.tokens[-1] != guess:
            break
        generation.push_forced()
    step.context.rewind(seen)
    guesser.learn(generation.prompt + generation.tokens, known)
