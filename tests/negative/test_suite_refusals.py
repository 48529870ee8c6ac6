import json

import pytest
from helpers.contracts import contract_of

from ticketproof.errors import TicketproofError
from ticketproof.suite import load_suite
from ticketproof.suite.contract import check_schema

RIGHT = {"categorie": "technique", "priorite": None, "montant": 1}


@pytest.mark.parametrize(
    "value",
    [
        RIGHT | {"montant": True},
        RIGHT | {"montant": 1.0},
        RIGHT | {"montant": "1"},
        RIGHT | {"priorite": "null"},
        RIGHT | {"priorite": 0},
        RIGHT | {"categorie": "autre"},
        RIGHT | {"extra": 1},
        {"categorie": "technique", "priorite": None},
        [RIGHT],
        None,
    ],
)
def test_values_outside_the_contract(value):
    contract = load_suite("dossiers").contract
    assert contract.problem(RIGHT) is None
    assert contract.problem(value)
    assert not contract.fits(value)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"enum": []}, "properties/x: the enum is empty"),
        ({"type": "integer", "minimum": 5, "maximum": 1}, "properties/x: minimum 5 is above"),
        ({"type": "integer", "enum": ["a"]}, 'no value fits the field "x"'),
        ({"$ref": "https://example.invalid/x.json"}, "nothing is fetched"),
        ({"$ref": "#/$defs/Missing"}, "points at nothing"),
        ({"$ref": "#/properties/x"}, "leads only back to itself"),
        ({"type": "text"}, "properties/x/type"),
        ({"pattern": "("}, "properties/x/pattern"),
        ({"properties": []}, "properties/x/properties"),
        ({"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(20)]}, "1,024 ways"),
    ],
)
def test_a_field_that_cannot_work(field, message):
    with pytest.raises(TicketproofError, match=f"schema.json: .*{message}"):
        contract_of(x=field)


@pytest.mark.parametrize("schema", [True, [], {}, {"type": "array"}, {"type": "object"}])
def test_a_contract_that_is_not_an_object_with_fields(schema):
    with pytest.raises(TicketproofError, match=r"schema\.json"):
        check_schema(schema, "schema.json")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b", "text": "t"', "not valid JSON"),
        ('{"id": "b", "text": "t"}', '"expected" is missing'),
        ('{"id": "b", "text": null, "expected": {"x": 1}}', '"text" must be a string'),
        ('{"id": "b", "text": "t", "expected": {"x": 3}}', "does not fit the contract: x: 3"),
        ('{"id": "a", "text": "t", "expected": {"x": 1}}', "also on line 1"),
    ],
)
def test_a_bad_ticket_is_named_by_file_and_line(tmp_path, line, message):
    (tmp_path / "schema.json").write_text(json.dumps(contract_of(x={"enum": [1, 2]}).schema))
    (tmp_path / "test.jsonl").write_text(
        f'{{"id": "a", "text": "", "expected": {{"x": 1}}}}\n\n{line}\n'
    )
    with pytest.raises(TicketproofError, match=rf"test\.jsonl:3: .*{message}"):
        load_suite(tmp_path).read("test")


def test_a_missing_suite_lists_the_built_in_ones():
    with pytest.raises(TicketproofError, match="dossiers, support"):
        load_suite("suport")
