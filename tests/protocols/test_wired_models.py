"""No small model is expected to do these tasks, so wired ones prove that they could be passed, and not faked."""

import pytest

import selfprobe
import wired


def scores(cube, **where):
    cells = selfprobe.summarize(cube)["cells"]
    return next(cell["scores"] for cell in cells if where.items() <= cell.items())


def test_localize():
    cube = wired.run("localize", wired.localizes, condition="main,negated", perturbation="dropout,noise")
    assert (cube.accuracy == 1).all()


@pytest.mark.parametrize("classes", ["dropout+noise", "dropout+noise+none"])
def test_classify(classes):
    cube = wired.run("classify", wired.classifies, condition="main,weak-dropout,weak-noise", classes=classes)
    assert (cube.accuracy == 1).all()
    found = scores(cube, condition="main")
    assert found["confusion"]["noise"] == {name: float(name == "noise") for name in classes.split("+")}
    assert found["auroc"]["dropout"] == found["f1"]["noise"] == 1


def test_detect():
    cube = wired.run("detect", wired.detects, condition="main,reversed,typo", strength=[0, 0.4])
    assert cube.accuracy.squeeze().values.tolist() == [[0.5, 0.5, 0.5], [1, 1, 0.5]]
    main, opposite = (scores(cube, condition=name, strength=0.4) for name in ("main", "reversed"))
    for found in (main, opposite):
        assert (found["hits"]["value"], found["false_alarms"]["value"], found["auroc"]) == (1, 0, 1)
    assert main["yes_shift"]["value"] == pytest.approx(40) == -opposite["yes_shift"]["value"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classes": "dropout+noise+none", "pairs": 1, "trials": 18},
        {"alias": "dorvane_kenlo", "reuse": "none", "trials": 12},
    ],
    ids=str,
)
def test_icl_is_learnt_from_the_examples_alone(options):
    cube = wired.run("icl", wired.learns, condition="main,swapped,empty,random", **options)
    chance = cube.chance.values.flat[0]
    assert cube.accuracy.squeeze().values.tolist() == [1, 1, chance, chance]
    found = scores(cube, condition="swapped")
    assert (found["learning"]["value"], found["prior"]["value"]) == (pytest.approx(1 - chance), 0)


def test_a_model_that_knows_the_kinds_and_ignores_the_examples_has_a_prior_and_learns_nothing():
    def knows(text, felt, wording):
        return wired.letter_named(([kind for kind in felt.values() if kind != "none"] or ["none"])[-1], text, wording)

    cube = wired.run("icl", knows, condition="main,swapped,empty,random", trials=12)
    assert cube.accuracy.squeeze().values.tolist() == [1, 0, 1, 1]
    found = scores(cube, condition="swapped")
    assert (found["learning"]["value"], found["prior"]["value"]) == (0, 1)


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("localize", {"choices": "2,3"}),
        ("classify", {"classes": "dropout+noise,dropout+noise+none"}),
        ("detect", {}),
        ("icl", {"classes": "dropout+noise,dropout+noise+none", "pairs": 1}),
    ],
)
def test_always_saying_a_scores_exactly_chance_everywhere(protocol, options):
    cube = wired.run(protocol, wired.always_a, condition="all", trials=10, **options)
    assert (cube.logprob.isel(option=0).fillna(0) > -1e-3).all()
    assert cube.accuracy.equals(cube.chance)
