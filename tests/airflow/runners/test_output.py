import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from weirline.airflow.runners.output import Output
from weirline.containers import entry

LINES = st.lists(
    st.builds(str.__mul__, st.text(max_size=8), st.sampled_from([1, 125, 1000])), max_size=5
)


def printed(lines):
    """What a container prints for a job that says these lines."""
    frames = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entry, "_print", frames.append)
        link = entry.Link(None)
        for line in lines:
            link.line(line)
        link.send("exit", 0)
    return frames


def read(frames):
    output = Output()
    for frame in frames:
        output.log(logging.INFO, f"[2024-03-01 00:00:00,000] {frame}")
    return output, [output.frames.get() for _ in range(output.frames.qsize())]


@given(LINES, st.randoms(use_true_random=True))
def test_lines_come_back_whole_from_a_log_that_repeats_and_reorders(lines, random):
    frames = printed(lines)
    assert all(len(frame.encode()) < 16_000 and "\n" not in frame for frame in frames)

    output, got = read(random.sample(frames * 2, len(frames) * 2))

    assert got == [*(("line", line) for line in lines), ("exit", 0)]
    assert output.complete and not output.has_gap


@given(LINES, st.integers(0))
def test_output_with_any_frame_cut_short_is_never_complete(lines, which):
    frames = printed(lines)
    frames[which % len(frames)] = frames[which % len(frames)][:-1]

    assert not read(frames)[0].complete


def test_other_output_reaches_the_task_log_and_a_polling_provider_is_heard_once(caplog):
    caplog.set_level(logging.INFO, "weirline")
    output = Output()
    for _ in range(3):
        output.info("Cannot find log stream %s yet", "s")
    output.info("%s", "exec format error")

    assert caplog.messages == ["Cannot find log stream s yet", "exec format error"]
    assert list(output.stray) == ["exec format error"]
