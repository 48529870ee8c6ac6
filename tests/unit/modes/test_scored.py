import math
from dataclasses import replace

import numpy as np
import pytest
from helpers.contracts import contract_of, tiny_vocabulary
from helpers.local import CONTRACTS, SYSTEM, TEXTS, local_backend, outputs, shift_positions

from ticketproof import strict
from ticketproof.backends import open_backend
from ticketproof.backends.local.generation import Generation
from ticketproof.decoding import constrain
from ticketproof.decoding.candidates import candidates, fields_done
from ticketproof.errors import TicketproofError
from ticketproof.modes import open_mode
from ticketproof.settings import Settings
from ticketproof.suite import Contract, load_suite
from ticketproof.suite.contract import check_schema

MIXED = contract_of(
    s={"type": "string", "maxLength": 2},
    n={"type": ["integer", "null"], "minimum": 0, "maximum": 20},
    flag={"type": "boolean"},
)
OPTIONAL = check_schema(MIXED.schema | {"required": ["flag"]}, "")


@pytest.fixture(scope="module")
def backend(tiny_model):
    return local_backend(tiny_model)


def scored(backend, contract):
    suite = replace(load_suite("support"), contract=contract, prompt=SYSTEM)
    return open_mode("scored", suite, backend, Settings())


def test_greedy_follows_the_first_token_and_scoring_picks_the_likeliest_whole_value():
    vocabulary = tiny_vocabulary()
    chances = {"card_lost": 0.31, "card_late": 0.29, "cash": 0.4}
    paths = {vocabulary.encode(f'{{"x":"{value}"}}'): p for value, p in chances.items()}

    def logits(prefix):
        mass = np.full(vocabulary.size, 1e-9)
        for path, chance in paths.items():
            if path[: len(prefix)] == prefix:
                mass[path[len(prefix)]] += chance
        return np.log(mass)

    start = constrain(contract_of(x={"enum": list(chances)}), vocabulary)
    greedy = Generation([], start, 99, vocabulary)
    while greedy.push_forced():
        greedy.push_best(logits(tuple(greedy.tokens)))
    tree = candidates(start, (), vocabulary)
    scores = tree.log_likelihoods([logits(path)[tokens] for path, tokens in tree.forks.items()])

    assert greedy.answer().raw == '{"x":"card_lost"}'
    assert vocabulary.decode(tree.values[scores.argmax()][:-1]) == '{"x":"cash"}'
    assert sorted(np.exp(scores)) == pytest.approx(sorted(chances.values()))


@pytest.mark.parametrize(
    ("text", "done"),
    [('{"a":1', 0), ('{"a":1,"', 1), ('{"a":"x,\\",y', 0), ('{"a":[1,2],"b":{"c":1,"d":2},', 2)],
)
def test_only_top_level_commas_end_a_field(text, done):
    assert fields_done(text) == done


@pytest.mark.parametrize(
    "contract", [CONTRACTS["trie"], MIXED, OPTIONAL], ids=["trie", "open", "optional"]
)
def test_one_packed_pass_agrees_with_one_token_at_a_time(backend, monkeypatch, contract):
    packed = scored(backend, contract).answer(TEXTS[:3])
    monkeypatch.setattr(backend.engine, "reach", 0)
    plain = scored(backend, contract).answer(TEXTS[:3])
    assert outputs(packed) == outputs(plain)
    for one, other in zip(packed, plain, strict=True):
        value, confidence = strict.decode(one.raw), one.confidence
        assert contract.fits(value)
        assert list(confidence.fields) == list(value)
        assert confidence.fields == pytest.approx(other.confidence.fields, abs=1e-3)
        assert 0 < confidence.ticket == pytest.approx(math.prod(confidence.fields.values()))
        assert not confidence.calibrated


def test_a_preference_that_ignores_the_ticket_is_discounted(backend, monkeypatch):
    contract = contract_of(x={"enum": list("abcdefgh")})
    [corrected] = scored(backend, contract).answer([""])
    monkeypatch.setattr("ticketproof.backends.local.ranking.PRIOR_WEIGHT", 0)
    [plain] = scored(backend, contract).answer([""])
    assert 1 / 8 < corrected.confidence.ticket < plain.confidence.ticket


def test_an_answer_ties_with_itself_but_not_after_a_real_change(tiny_model, monkeypatch):
    backend = local_backend(tiny_model)  # its own, since it keeps what it read under the fault
    mode = scored(backend, CONTRACTS["trie"])
    recorded = mode.answer(TEXTS)
    assert mode.is_tie(TEXTS[1], recorded[1], recorded[1], "float32")
    shift_positions(backend, monkeypatch)
    rows = zip(TEXTS, recorded, mode.answer(TEXTS), strict=True)
    text, old, new = next(row for row in rows if row[1].raw != row[2].raw)
    assert not mode.is_tie(text, old, new, "float32")


def test_a_server_is_refused():
    with pytest.raises(TicketproofError, match="needs a local model"):
        scored(open_backend(Settings(servers=("http://127.0.0.1:1",))), MIXED).check()


def test_keys_beyond_the_declared_ones_are_decoded_greedily(backend):
    schema = {"type": "object", "properties": {"a": {"type": "string", "maxLength": 1}}}
    schema |= {"patternProperties": {"^[xy]$": {"type": "boolean"}}, "required": ["a"]}
    answers = scored(backend, check_schema(schema, "")).answer(TEXTS)
    assert max(len(strict.decode(answer.raw)) for answer in answers) > 1


def test_an_answer_that_is_not_strict_json_has_no_confidence(backend):
    mode = scored(backend, MIXED)
    generation = backend.engine.start(mode.request(""))
    generation.tokens = list(generation.vocabulary.encode('{"n":1e999}'))
    generation.finish_reason = "eos"
    backend.engine.ranker(mode.request("")).decode([generation])
    assert generation.confidence is None


@pytest.mark.parametrize(
    "more", [{"patternProperties": {"^x-": {"const": 1}}}, {"required": ["undeclared"]}]
)
def test_an_object_with_other_keys_is_not_listed(backend, more):
    inner = {"type": "object", "properties": {"a": {"type": "boolean"}}} | more
    contract = Contract({"type": "object", "properties": {"x": inner, "s": {"type": "string"}}})
    [answer] = scored(backend, contract).answer(["Refund me"])
    assert answer.error is None
