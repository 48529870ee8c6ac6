"""Real models give free values as they do under plain llguidance and `generate`."""

import json
import re

import pytest
from helpers.local import local_backend
from helpers.oracle import Oracle

from ticketproof.backends import Request
from ticketproof.suite.contract import check_schema
from ticketproof.suite.prompt import build_prompt

pytestmark = pytest.mark.real

LIMIT = 40
STRING = {"type": "string"}
TEXTS = [
    "My desk lamp never reached Leeds.",
    "I moved to Madrid",
    "My toaster never reached Berlin",
    "The kettle and two mugs came broken. Write to jo.park@example.org, I am in Cork.",
    "Mon aspirateur n'est jamais arrivé à Orléans. Écrivez à lea@exemple.fr",
    'The "Aurora 27" monitor flickers. I am at 4 Mill Lane, York.',
]


def closed(required=True, **fields):
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields) * required,
        "additionalProperties": False,
    }


SCHEMAS = {
    "strings": closed(product=STRING, city=STRING),
    "optional": closed(required=False, product=STRING, city=STRING),
    "nullable": closed(product={"type": ["string", "null"]}, city={"type": ["string", "null"]}),
    "email": closed(product=STRING, email=STRING | {"format": "email"}),
    "array": closed(products={"type": "array", "items": STRING, "maxItems": 3}, city=STRING),
    "nested": closed(order=closed(product=STRING, address=closed(city=STRING))),
}


@pytest.fixture(scope="module", params=["smollm2-135m", "granite-4.0-350m"])
def backend(request):
    return local_backend(request.param)


@pytest.fixture(scope="module")
def oracle(backend):
    return Oracle(backend.files.folder)


def answer(backend, schema, texts, prompt=None):
    contract = check_schema(schema, "schema.json")
    prompt = prompt or build_prompt(contract)
    return [a.raw for a in backend.answer([Request(prompt, t, contract, LIMIT) for t in texts])]


@pytest.mark.parametrize("kind", SCHEMAS)
def test_answers_are_the_oracles(backend, oracle, kind):
    schema = SCHEMAS[kind]
    contract = check_schema(schema, "schema.json")
    prompt, vocabulary = build_prompt(contract), backend.engine.vocabulary
    answers = backend.answer([Request(prompt, text, contract, LIMIT) for text in TEXTS])
    ours = [list(a.token_ids or vocabulary.encode(a.raw)) for a in answers]
    theirs = oracle.answer(prompt, TEXTS, schema, LIMIT)
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    assert len(differing) <= 1
    for pair in differing:
        pieces = [[oracle.tokenizer.decode([token]) for token in tokens] for tokens in pair]
        assert splits_a_key(*pieces) or writes_too_long_an_address(pieces[1])


def splits_a_key(ours, theirs):
    """The oracle may open a key with `{` and `"`, where the tokenizer writes `{"`."""
    return (ours[0], theirs[:2]) == ('{"', ["{", '"'])


def writes_too_long_an_address(theirs):
    """llguidance allows more than 64 characters before the `@`, which the validator refuses."""
    return re.search(r'"email":"[^@"]{65}', "".join(theirs))


def test_a_string_need_not_start_with_punctuation():
    [raw] = answer(local_backend("smollm2-135m"), SCHEMAS["strings"], TEXTS[:1])
    assert json.loads(raw) == {"product": "my desk lamp", "city": "leeds"}


def test_an_answer_does_not_depend_on_its_neighbour(backend):
    prompt = (
        "Extract the product and the city.\n"
        'My lamp never reached Rome: {"product":"lamp","city":"Rome"}\n'
        'I live in Oslo: {"city":"Oslo"}'
    )
    together = answer(backend, SCHEMAS["optional"], TEXTS, prompt)
    alone = []
    for text in TEXTS:
        backend.engine.first_state.cache_clear()
        alone += answer(backend, SCHEMAS["optional"], [text], prompt)
    assert together == alone
