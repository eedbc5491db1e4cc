"""What would make a run shorter. Each change is first tried on the run's own times."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from weirline.history.critical_path import Step, longest_chain
from weirline.history.keys import Try
from weirline.history.timing import NOTICED, duration

WORTHWHILE = 0.1  # of the run's time, which a change must be able to save
BUSY = 0.7  # of their time, for which threads work when there are too few of them
TRIED = 10  # of the longest steps
NAMED = 3


@dataclass(frozen=True)
class Advice:
    sentence: str
    step: Step | None = None  # whose name begins the sentence


def advise(steps: Sequence[Step], run_seconds: float) -> Iterator[Advice]:
    least = max(NOTICED, WORTHWHILE * run_seconds)
    busy = _short_of_threads(steps)
    chain, seconds = longest_chain(steps, busy)
    if busy and (saved := seconds - longest_chain(steps)[1]) >= least:
        yield Advice(
            f"dbt's threads were busy most of the time. More would save up to {duration(saved)}, "
            "if the warehouse has room: raise threads under [dbt] in weirline.toml, or in the "
            "task's flags or profile if they set it."
        )
    longest = sorted(chain, key=lambda step: -step.seconds)[:TRIED]
    tried = (step for step in longest if step.seconds >= least)
    savings = {step: seconds - longest_chain(steps, busy, without=step)[1] for step in tried}
    for step in sorted(savings, key=lambda step: -savings[step])[:NAMED]:
        if savings[step] >= least:
            most = duration(savings[step])
            yield Advice(
                f"took {duration(step.seconds)}. Making it faster would save up to {most}.", step
            )


def _short_of_threads(steps: Sequence[Step]) -> set[Try]:
    tries: dict[Try, dict[Step, str]] = defaultdict(dict)  # with each step's thread
    for step in steps:
        # Hooks run on none of the threads.
        if (entry := step.entry) and entry.node.thread and entry.node.kind != "operation":
            tries[entry.record.of][step] = entry.node.thread
    return {of for of, threads in tries.items() if _were_busy(threads)}


def _were_busy(threads: Mapping[Step, str]) -> bool:
    first = min(step.started for step in threads)
    span = max(step.started + step.seconds for step in threads) - first
    return sum(step.seconds for step in threads) > BUSY * span * len(set(threads.values()))
