"""Some ways of mending a run, judged as `make sequences` judges generated ones."""

from tests.fixtures import dag_runs
from tests.sequences import campaign
from tests.sequences.pipelines import BAD_ROWS, ERROR, LOG_MODEL, WRONG_TEST, Model, Pipeline
from tests.sequences.steps import CLEAR, CLEAR_FAILED, DOWNSTREAM, START, Step
from weirline.operate import dags


def in_two_steps():
    first, second = (Model(f"twice_{name}", "dbt", [], False, ERROR) for name in "ab")
    wrong = Model("twice_c", "dbt", [], True, WRONG_TEST)

    def script(judge):
        yield Step(START)
        first.set_fault(None)
        yield Step(CLEAR_FAILED)
        second.set_fault(None)
        wrong.set_fault(None)
        yield Step(CLEAR_FAILED, must_mend=True)
        assert sorted(name for name, _ in judge.before.events) == [f"twice_{x}" for x in "abc"]
        first.set_fault(ERROR)
        yield Step(CLEAR, (first.task,))

    models = [first, second, wrong]
    return campaign.Sequence(Pipeline("twice", {"dbt": False}, 0, False, True, models), script)


def from_the_model():
    model = Model("tested_a", "dbt", [], True, BAD_ROWS)
    models = [model, Model("tested_b", "dbt", [model], False)]

    def script(judge):
        yield Step(START)
        assert len(judge.attempts["dbt.tested_a.test"]) == 3
        assert "Not run, since below_tested_a_9 did not pass." in judge.before.printed
        model.set_fault(None)
        yield Step(CLEAR_FAILED)
        log = dag_runs.end(sequence.run).log("dbt.tested_a.test")
        assert "clear tested_a with the downstream tasks" in log
        yield Step(DOWNSTREAM, (model.task,), must_mend=True)
        yield Step(CLEAR, (model.task, "dbt.verdict"))
        assert "was built again after its tests" in dag_runs.end(sequence.run).log("dbt.verdict")
        model.set_fault(WRONG_TEST)
        yield Step(DOWNSTREAM, ("dbt.tested_b",))
        assert judge.before.state == "failed"

    sequence = campaign.Sequence(
        Pipeline("tested", {"dbt": False}, 2, False, False, models), script
    )
    return sequence


def without_its_test():
    tested, broken = Model("bare_a", "dbt", [], True), Model("bare_b", "dbt", [], False, ERROR)

    def script(judge):
        yield Step(START)
        tested.set_fault(BAD_ROWS)
        yield Step(CLEAR, (tested.task,))
        broken.set_fault(None)
        yield Step(CLEAR_FAILED)
        assert judge.before.tasks["dbt.verdict"].state != "success"

    pipeline = Pipeline("bare", {"dbt": False}, 0, False, False, [tested, broken])
    return campaign.Sequence(pipeline, script)


def test_every_screen_agrees_with_the_warehouse_after_each_step(laptop):
    played = campaign.play(laptop, [in_two_steps(), from_the_model(), without_its_test()])
    for sequence, steps in zip(played, (4, 5, 3), strict=True):
        assert (len(sequence.story), sequence.wrongs) == (steps, []), str(sequence)


def test_a_model_whose_failed_test_is_removed_emits_its_asset(laptop):
    model = Model("freed_a", "dbt", [], True, WRONG_TEST)
    behind = [Model(f"freed_{name}", "dbt", [model], False) for name in "bc"]
    pipeline = Pipeline("freed", {"dbt": True}, 0, False, False, [model, *behind])
    with laptop.changed():
        laptop.write({"dbt/models/sequence_log.sql": LOG_MODEL})
        laptop.cli("dbt", "run", "--select", "sequence_log")
        laptop.write(pipeline.files())
        laptop.sync()
        run = dag_runs.end(dag_runs.start("freed"))
        assert (run.state, dag_runs.assets(run)) == ("failed", [])
        model.is_tested = False
        laptop.write(pipeline.files())
        laptop.sync()
        dags.current("freed")
        run = dag_runs.end(dag_runs.clear(run, only_failed=True)).check()
        assert dag_runs.assets(run) == ["freed_a", "freed_b", "freed_c"]
