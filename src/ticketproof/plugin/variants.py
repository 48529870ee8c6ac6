"""Models, prompts and examples to compare: each combination of them is a variant."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ticketproof.backends.store import model_name
from ticketproof.errors import TicketproofError
from ticketproof.modes import mode_class
from ticketproof.modes.examples import examples_named
from ticketproof.settings import Settings


class Variant(NamedTuple):
    settings: Settings
    name: str = ""  # of those of its choices that have a rival, such as "smollm2-135m short"
    suffix: str = ""  # the same without the model, for the name of a snapshot file


def variants_of(
    settings: Settings, models: Sequence[str], prompts: Sequence[Path], examples: Sequence[str]
) -> list[Variant]:
    """A model's variants follow one another, so that it is loaded once."""
    choices = [
        _named("models", models, model_name),
        _named("prompts", prompts, lambda path: path.stem),
        _named("examples", list(map(examples_named, examples)), _examples_name),
    ]
    variants = []
    for (model, prompt, shown), names in (zip(*each, strict=True) for each in product(*choices)):
        chosen = replace(settings, model=model, prompt=prompt, examples=shown)
        suffix = "".join(f"+{name}" for name in names[1:] if name)
        variants.append(Variant(chosen, " ".join(filter(None, names)), suffix))
    return variants


def for_mode(mode: str, variants: Sequence[Variant], index: int) -> Variant | None:
    """A mode that needs no chat model runs once: with the first, and with no rival prompt."""
    kind, settings = mode_class(mode), variants[index].settings
    if kind.uses_chat_model:
        return variants[index]
    one_prompt = kind.reads_prompt and len({each.settings.prompt for each in variants}) == 1
    prompt = settings.prompt if one_prompt else None
    return None if index else Variant(replace(settings, prompt=prompt, examples=None))


def _named(what: str, given: Sequence[Any], name_of: Callable[[Any], str]) -> list[tuple[Any, str]]:
    values = list(dict.fromkeys(given))
    if len(values) < 2:
        return [(values[0] if values else None, "")]
    seen: dict[str, Any] = {}
    for value in values:
        if (first := seen.setdefault(name_of(value).casefold(), value)) != value:
            raise TicketproofError(f"two {what} are named {name_of(value)}: {first} and {value}")
    return [(value, name_of(value)) for value in values]


def _examples_name(examples: str | None) -> str:
    return examples.replace(":", "-") if examples else "no-examples"
