"""`fitted` with the real encoders and a real language model."""

import pytest
from helpers.learning import Workshop, labels, ready, values

from ticketproof.backends import open_backend
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

pytestmark = pytest.mark.real


def test_french_tickets_choose_the_multilingual_encoder(tmp_path):
    dossiers = load_suite("dossiers")
    field = {"categorie": dossiers.contract.fields["categorie"].schema}
    dev = [(t.text, {"categorie": t.expected["categorie"]}) for t in dossiers.read("dev")]
    mode = ready("fitted", Workshop(tmp_path).suite(field, dev))
    assert "multilingual" in mode.prepare()[0]
    test = [(t.text, {"categorie": t.expected["categorie"]}) for t in dossiers.read("test")]
    right = sum(a == b for a, b in zip(values(mode, test), labels(test), strict=True))
    assert right > 60  # of 100, where the commonest label has 44


def test_a_value_that_is_not_in_the_ticket_comes_from_the_language_model(tmp_path):
    cities = {"Paris": "France", "Rome": "Italy", "Madrid": "Spain", "Berlin": "Germany"}
    cities |= {"Lisbon": "Portugal", "Tokyo": "Japan"}
    rows = [(f"My parcel is in {city}.", {"country": land}) for city, land in cities.items()]
    suite = Workshop(tmp_path).suite({"country": {"type": "string", "maxLength": 20}}, rows[:-1])
    backend = open_backend(Settings(model="smollm2-135m"))
    assert values(ready("fitted", suite, backend, model="smollm2-135m"), rows[-1:]) == labels(
        rows[-1:]
    )
