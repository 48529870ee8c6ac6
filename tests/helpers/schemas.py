"""Generated contracts, of the kinds that people and their tools write."""

from hypothesis import strategies as st

WORDS = ["card", "card_lost", "cardigan", "cash", "a b", "a  1", 'a"b', "é", "退款", "why?", ""]
KEYS = ["a", "ab", "note", "due date", "priorité"]
PATTERNS = [r"^ORD-\d{3}$", r"^\p{L}{1,4}$", r"^(?<year>\d{4})/.$", r"^\S\s\w$", r"^[\w-.]{2}$"]
PATTERNS += [r"^[^\s@]{1,3}$", r"^(a|ab)$", r'^[^\\"a-z]{1,3}$', r"^[a&[]{2}\Z"]
FORMATS = ["date", "time", "date-time", "duration", "email", "idn-email", "hostname", "ipv4"]
FORMATS += ["ipv6", "uuid", "uuid4", "uri", "uri-reference", "iri", "url", "json-pointer"]
FORMATS += ["relative-json-pointer"]

words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5, unique=True)
listed = st.one_of(
    words.map(lambda values: {"enum": values}),
    words.map(lambda values: {"oneOf": [{"const": value, "title": "x"} for value in values]}),
    st.sampled_from([{"enum": [0, False, None, "0"]}, {"enum": [0.5, 1, 1.5]}]),
    st.sampled_from([{"type": "boolean"}, {"type": "integer", "minimum": -1, "maximum": 11}]),
    st.just({"enum": ["a", "b", 1], "not": {"const": "a"}}),
)
strings = st.one_of(
    st.integers(1, 4).map(lambda n: {"type": "string", "minLength": 1, "maxLength": n}),
    st.sampled_from(PATTERNS).map(lambda pattern: {"type": "string", "pattern": pattern}),
    st.sampled_from(FORMATS).map(lambda name: {"type": "string", "format": name}),
)
numbers = st.builds(
    lambda kind, rule: {"type": kind} | rule,
    st.sampled_from(["integer", "number"]),
    st.sampled_from(
        [
            {},
            {"exclusiveMinimum": 0},
            {"exclusiveMinimum": 1, "exclusiveMaximum": 3},
            {"minimum": -2.5, "maximum": 19.99},
            {"multipleOf": 0.05},
            {"multipleOf": 7, "minimum": 1},
            {"minimum": -(2**63), "maximum": 2**63 - 1},
        ]
    ),
)


def objects(values):
    return st.builds(
        lambda fields, closed: {
            "type": "object",
            "properties": {name: schema for name, (schema, _) in fields.items()},
            "required": [name for name, (_, needed) in fields.items() if needed],
            "additionalProperties": not closed,
        },
        st.dictionaries(
            st.sampled_from(KEYS), st.tuples(values, st.booleans()), min_size=1, max_size=3
        ),
        st.booleans(),
    )


def _tagged(tag, value):
    fields = {"kind": {"const": tag}, "value": value}
    return {"type": "object", "properties": fields, "required": ["kind"]}


def _compounds(inner):
    keys = st.sampled_from([{"type": "string"}, {"maxLength": 1}, {"pattern": "^[ab]$"}])
    keys |= words.map(lambda values: {"enum": values})
    array = {"type": "array", "maxItems": 6}
    return st.one_of(
        objects(inner),
        inner.map(lambda item: array | {"items": item}),
        inner.map(lambda item: array | {"items": item, "uniqueItems": True}),
        inner.map(lambda item: {"anyOf": [{"not": {}}, item, {"type": "null"}]}),
        st.builds(lambda a, b: array | {"prefixItems": [a, b], "items": False}, inner, inner),
        st.builds(lambda a, b: {"oneOf": [_tagged("x", a), _tagged("y", b)]}, inner, inner),
        inner.map(lambda a: {"allOf": [_tagged("x", a), {"properties": {"b": {"const": 1}}}]}),
        st.builds(
            lambda names, value: {
                "type": "object",
                "propertyNames": names,
                "additionalProperties": value,
            },
            keys,
            inner,
        ),
    )


schemas = objects(st.recursive(listed | strings | numbers | st.just({}), _compounds, max_leaves=3))
