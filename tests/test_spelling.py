import pytest

from fastclf.spelling import UNKNOWN, Spellings


@pytest.mark.parametrize(
    ("known", "values", "positions"),
    [
        (["01", "1", "None"], ["1", "01", "001", "1.0", None], [1, 0, None, 1, None]),
        (["01", "1"], [1, 1.0], [1, 1]),
        (["01", "001"], [1, "1.0"], [None, None]),
        (["1", "1.0"], ["1", "1.0", 1, 1.0, "1.00"], [0, 1, 0, 1, None]),
        (["0", "1.0", "1.1"], ["-0.0", "1", "1.000", "01.0", "1.10"], [0, 1, None, None, None]),
        ([0, 1], ["1", "1.0", "TRUE", False, "yes", "nan"], [1, 1, 1, 0, None, None]),
        (["False", "True"], [True, "true"], [1, None]),
        ([2**63, 2**63 + 1], [f"{2**63 + 1}.0"], [1]),
        (
            ["New York", "Zürich"],
            ["Zu\N{COMBINING DIAERESIS}rich", " New\xa0York ", "new york"],
            [1, 0, None],
        ),
        (["a", "a "], ["a ", " a"], [1, None]),
    ],
)
def test_a_value_matches_only_where_there_is_no_doubt(known, values, positions):
    assert Spellings(known).positions(values).tolist() == [UNKNOWN if at is None else at for at in positions]
