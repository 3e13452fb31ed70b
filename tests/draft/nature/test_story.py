"""What a choice is said to decide, and when two drafts are the same change."""

import pytest

GET = "order = {} | -x = order['amount'] | +x = order.get('amount', 0)"
READ = "import acme | -acme.read(1) | +acme.load(1)"
MEAN = "def mean(xs): | +    if not xs: return 0.0 |     return sum(xs) / len(xs) | mean([])"
SPLIT = "s = 'a,b,c' | -a, b = s.split(',') | +a, b = s.split(',', 1)"
COMMA = "s = '1,2' | -float(s) | +float(s.replace(',', ''))"


@pytest.mark.parametrize(
    ("draft", "sentence"),
    [
        (GET, "When `amount` is missing, it uses 0."),
        ("x = 1 | -x.a | +getattr(x, 'a', '')", "When `a` is missing, it uses `''`."),
        ("x = None | -1 > x | +1 > (x or 0)", "When `x` is empty, zero or None, it uses 0."),
        ("x = None | -x + 1 | +x + 1 if x is not None else -1", "When `x` is None, it uses -1."),
        (MEAN, "When `xs` is empty, zero or None, it returns 0.0."),
        (
            "for r in [[]]: | +    if len(r) < 3: continue |     r[2]",
            "When `len(r) < 3` is true, it skips that item.",
        ),
        (
            "d = {} | -print(d['a']) | +if 'a' in d: print(d['a'])",
            "When `a` is missing from `d`, it skips `print(d['a'])`.",
        ),
        (
            "-n = int('a') | +try: n = int('a') | +except ValueError: n = 0",
            "When `n = int('a')` raises `ValueError`, it sets `n` to 0.",
        ),
        ("h = '7.5' | -int(h) | +int(float(h))", "It converts `h` with `float`."),
        ("n = 3 | -range(n / 2) | +range(n // 2)", "It computes `n // 2` in place of `n / 2`."),
        (SPLIT, "It calls `s.split` with `1`."),
        ("-int(1, loop=2) | +int(1)", "It calls `int` without `loop=2`."),
        ("-int('z', 10) | +int('z', 36)", "It uses 36 in place of 10."),
        ("d = {} | -d['date'] | +d['day']", "It uses the key `day` in place of `date`."),
        ("x = 1 | -x += {}['tax'] | +# later", "It removes `x += {}['tax']`."),
        (COMMA, "It replaces `s` with `s.replace(',', '')`."),
        (READ + " | -x -= 1", "Besides its precedent's fix, it removes `x -= 1`."),
        (
            READ + " | acme.read",
            "It replaces `acme.read` with `acme.load`, but leaves `read` on line 3.",
        ),
        (GET + " | +print(x)", "When `amount` is missing, it uses 0, and makes 1 other change."),
        ("-print 1 | +print(1)", "It replaces `print 1` with `print(1)`."),
        ("-1 / 0 | +1 / (", "It replaces `1 / 0` with `1 / (`."),
    ],
)
def test_a_choice_says_what_it_decides(judge, draft, sentence):
    assert judge(draft, judge.teach(READ)).decides == sentence


def test_the_sentence_is_one_short_line(judge):
    sentence = judge(f"-{{}}['{'k' * 5000}'] | +'''\x1b[2J | +{'v' * 5000}'''").decides
    assert len(sentence) < 300 and sentence.isprintable()


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            GET,
            "def f(row): | -    return row['amount'] | +    return row.get('amount', 0) | f({})",
            1,
        ),
        (GET, "t = 0 | r = {} | -t = t + r['amount'] | +t = t + r.get('amount', 0)", True),
        (GET, GET.replace("amount", "tax"), False),
        (GET, GET.replace("0", "1"), False),
        (GET, GET.replace("0", "0.0"), False),
        (GET, GET.replace("get", "pop"), False),
        (GET, GET + " | +print(x)", False),
        (GET, GET + " | -y = order['amount'] | +y = order.get('amount', 0)", False),
        (GET.replace("0", "low"), GET.replace("0", "high"), False),
        (MEAN, "# note | " + MEAN.replace("xs", "rows").replace("mean", "average"), True),
        (MEAN, MEAN.replace("0.0", "None"), False),
        (MEAN, MEAN.replace("sum(xs)", "len(xs)"), False),
        (SPLIT, SPLIT.replace("s =", "line =").replace("s.", "line."), True),
        (SPLIT, SPLIT.replace("1)", "-1)"), False),
        (COMMA, COMMA.replace("''", "'.'"), False),
        (COMMA, COMMA.replace("float", "int"), False),
        (
            "A = {} | k = 1 | -A[k] | +A.get(k, 1)",
            "B = {} | k = 1 | -B[k] | +B.get(k, 1)",
            False,
        ),
    ],
)
def test_the_same_change_has_the_same_key(judge, one, other, same):
    assert (judge(one).change == judge(other).change) == same
