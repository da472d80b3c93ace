import pytest

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.planning.report.traffic import traffic


def test_a_sensor_sends_a_message_for_each_row_it_is_in_and_an_outage_is_cut_short(tmp_path):
    times = [*range(0, 2000, 2), *range(10**6, 10**6 + 2000, 2)]
    rows = [f"{time},1,2,{'' if time % 4 else 3}" for time in times]
    (path := tmp_path / "site.csv").write_text("\n".join(["time,a.x,a.y,b.x", *rows]))
    sent = traffic(Recording(path), period=1)
    assert (sent.step, sent.is_step_assumed) == (2, False)
    assert sent.rates == pytest.approx(
        {
            "a": (4 + len('sensors/a{"x":1.234567,"y":1.234567}')) / 2,
            "b": (4 + len('sensors/b{"x":1.234567}')) / 4,
        },
        rel=0.01,
    )


@pytest.mark.parametrize("text", ["a.x\n1\n2\n3", "time,a.x\n5,1\n5,2\n5,3"])
def test_the_step_is_assumed_without_times_that_differ(tmp_path, text):
    (path := tmp_path / "site.csv").write_text(text)
    assert traffic(Recording(path), period=1).is_step_assumed
