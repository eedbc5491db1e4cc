"""The live release, as the monitors see it."""

from weirline.history.monitors.layout import Layout, Node, Schedule
from weirline.history.monitors.tuning import Tuning
from weirline.releases import pointer
from weirline.releases.relations import Relations


def live(bucket: str) -> Layout:
    """It takes two GETs. A release of an earlier weirline gives what it has, if only its id."""
    history = pointer.read(bucket).history
    if not history:
        return Layout()
    release = history[0].release
    if not (relations := Relations.of(bucket, history[0])):
        return Layout(release)
    tunings = {id: Tuning.load(saved) for id, saved in relations.tunings.items()}
    usual = Tuning()
    nodes = {
        id: Node(
            placed.table,
            placed.materialized,
            tuple(placed.parents),
            tuple(relations.tests.get(id, ())),
            tuple(relations.exposures.get(id, ())),
            tunings.get(id, usual),
        )
        for id, placed in relations.nodes.items()
    }
    dags = {id: Schedule.load(saved) for id, saved in relations.schedules.items()}
    return Layout(release, nodes, dags)
