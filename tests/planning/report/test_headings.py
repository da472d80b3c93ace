import pytest

from iobt_edge.planning.report.headings import headings


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["0", "1", "-2.5", "off"], ["0", "1", "-2.5", "off"]),
        (["open", "closed"], ["1", "2"]),
        (["2", "unknown"], ["A", "B"]),
        (["1 fan", "grade a", "B2"], ["C", "D", "E"]),
        (["$x$", "é"], ["1", "2"]),
    ],
)
def test_a_heading_is_the_name_or_cannot_be_taken_for_one(names, expected):
    assert headings(names) == expected


def test_there_are_letters_for_any_number_of_classes():
    assert len(set(headings([f"class {number}" for number in range(250)]))) == 250
