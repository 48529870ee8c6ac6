import json

from hypothesis import given
from hypothesis import strategies as st

from ticketproof import strict
from ticketproof.suite import load_suite

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(json_values, st.sampled_from([None, 2]), st.text(" \t\r\n", max_size=2))
def test_the_strict_decoder_reads_any_json_with_whitespace_around(value, indent, space):
    assert strict.decode(space + json.dumps(value, indent=indent) + space) == value
    assert strict.decode(strict.compact(value)) == value


def test_the_strict_decoder_reads_up_to_its_limits():
    assert strict.decode("[" * 64 + "]" * 64) is not None
    assert strict.decode(json.dumps([[]] * 100)) == [[]] * 100
    assert strict.decode("9" * 4300) == 10**4300 - 1
    assert strict.decode('[{"a":1},{"a":2}]') == [{"a": 1}, {"a": 2}]


def test_it_agrees_with_json_loads_on_all_48_answers():
    answers = load_suite("support").contract.answers(48)
    assert [strict.decode(answer) for answer in answers] == [json.loads(a) for a in answers]
    assert load_suite("support").contract.answers(47) is None
