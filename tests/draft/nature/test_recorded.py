import pytest

FROM_STRING = "from array import array | a, data = array('B'), b'a'"
FROM_STRING += " | -a.fromstring(data) | +a.frombytes(data)"
TEXT = "-unicode(1) | +str(1)"
FETCH = "import acme | a = acme.Client() | b = a"
FETCH += " | -a.fetch_all() | +a.fetch() | -b.fetch_all() | +b.fetch()"


@pytest.mark.parametrize(
    ("shapes", "choice"),
    [({"data": "bytes of 1"}, False), ({"data": "str of 1"}, True), (None, True)],
)
def test_a_condition_on_values_holds_only_where_they_were_recorded(judge, shapes, choice):
    precedent = judge.teach(FROM_STRING, "equivalent", "argument-is-bytes")
    assert judge(FROM_STRING, precedent, shapes=shapes).choice == choice


@pytest.mark.parametrize(("shape", "choice"), [("int", False), ("bytes of 1", True)])
def test_recorded_bytes_stop_a_vouched_change_to_str(judge, shape, choice):
    change, precedent = "x = 1 | -unicode(x) | +str(x)", judge.teach(TEXT, "equivalent")
    assert judge(change, precedent, shapes={"x": shape}).choice == choice


@pytest.mark.parametrize(("shape", "choice"), [("Client", False), ("Socket", True)])
def test_a_member_is_not_renamed_on_a_value_of_another_class(judge, shape, choice):
    precedent = judge.teach(FETCH, "equivalent")
    assert judge(FETCH, precedent, shapes={"a": "Client", "b": shape}).choice == choice
