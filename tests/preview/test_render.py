import re

from weirline.preview import render
from weirline.preview.findings import ModelDiff, Preview

ODD = "<img src=x>|[a](b) @team `x`\n# *y*"


def model(name, changed, **more):
    counts = {"rows_added": 0, "rows_removed": 0, "rows_before": 100, "rows_after": 100}
    return ModelDiff(name, "modified", rows_changed=changed, **counts, **more)


def test_the_largest_effects_come_first_and_the_rest_is_cut_to_fit():
    wide = {f"column_{number}": 1 for number in range(300)}
    models = [model(f"m{n}", 1 + n % 50, changed_columns=wide) for n in range(2000)]
    models.append(model("breaks", 0, columns_removed=["id"]))
    written = [*wide, *(each.name for each in models)]
    text = render.markdown(Preview(models, written_names=written))
    assert len(text) < 65_536
    assert re.findall(r"(?m)^\| <code>(\w+)", text)[:2] == ["breaks", "m1049"]
    assert re.search(r"And [\d,]+ more, with smaller effects", text)


def test_names_stay_text_and_no_message_leaves():
    odd = model(ODD, 1, changed_columns={ODD: 1}, notes=[ODD], types={ODD: ["a", "b"]})
    errors = {ODD: "invalid input: a-row's-value"}
    text = render.markdown(Preview([odd], errors, exposures=[ODD], written_names=[ODD]))
    assert not re.search(r"<img|\[a\]|@team|`x`|\*y\*|^# |a-row", text, re.MULTILINE)
    assert {line.count("|") for line in text.splitlines() if line.startswith("|")} == {5}
