"""What an author writes in `ab/`, and the draw that follows from it."""

from collections import Counter

import pytest
from typer import Exit

from agentserve import Context, Experiment, Variant, by_session
from agentserve.cli.commands.agent_folder import info
from agentserve.loader import LoadError, load
from tests.deployments.test_form import write

TWO = 'variants={"control": Variant(), "short": Variant(instructions="Be brief.")}'


def source(arguments=TWO):
    return f"from agentserve import *\nexperiment = Experiment({arguments})\n"


@pytest.fixture
def folder(tmp_path):
    def make(files):
        files = {"instructions.md": "Help.", **files}
        return write(tmp_path / "demo", {f"agent/{name}": text for name, text in files.items()})

    return make


def draws(**split):
    experiment = Experiment(variants=dict.fromkeys("abc", Variant()), split=by_session(**split))
    return [experiment.draw(f"session {number}") for number in range(4000)]


def test_weights_and_the_holdout_set_the_shares():
    drawn = draws(weights={"a": 3, "b": 1, "c": 0}, holdout=0.2)

    shares = {name: count / len(drawn) for name, count in Counter(drawn).items()}
    assert shares == pytest.approx({"a": 0.6, "b": 0.2, None: 0.2}, abs=0.025)
    assert set(draws(holdout=1)) == {None}


def test_a_larger_holdout_moves_nobody_to_another_variant():
    assert all(now in (then, None) for then, now in zip(draws(), draws(holdout=0.5), strict=True))


def test_a_tool_under_test_reads_no_variant():
    assert Context().session.abs["concise"] is None


def test_a_replacement_keeps_the_skills_and_what_other_experiments_add(folder):
    anew = 'variants={"a": Variant(), "b": Variant(instructions="New.", replace_instructions=True)}'
    skill = "---\ndescription: How to greet.\n---\nSay hello."
    files = {"ab/add.py": source(), "ab/swap.py": source(anew), "skills/greet.md": skill}
    project = load(folder(files))

    text = project.varied({"add": "short", "swap": "b"}).instructions
    assert text == project.instructions.replace("Help.", "New.") + "\n\nBe brief."
    assert "How to greet." in text
    assert project.varied({"add": "gone", "other": "b"}).instructions == project.instructions


def test_info_lists_the_variants_of_a_file_saved_on_windows(folder, capsys):
    text = source(f'{TWO}, split=by_caller(weights={{"control": 3, "short": 1}}, holdout=0.1)')
    with pytest.raises(Exit):
        info(folder({"ab.py": "\ufeff" + text.replace("\n", "\r\n")}))

    assert "ab by caller, holdout 0.1 short 25% instructions" in " ".join(
        capsys.readouterr().out.split()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('variants={"only": Variant()}', "give at least two"),
        ('variants={"a b": Variant(), "c": Variant()}', "use up to 64 of"),
        ('variants={"a": Variant(instruction="x")}', "did you mean 'instructions'?"),
        ('variants={"a": Variant(model="gpt")}', "as PROVIDER:NAME"),
        ('variants={"a": Variant(replace_instructions=True)}', "needs the new instructions"),
        (f"{TWO}, split=by_session", "must be by_session(...) or by_caller(...)"),
        (
            f"{TWO}, split=by_session(holdout=10)",
            "holdout: Input should be less than or equal to 1",
        ),
        (f'{TWO}, split=by_session(weights={{"shrot": 1}})', "did you mean 'short'?"),
        (f'{TWO}, split=by_session(weights={{"short": 1}})', "give one for control too"),
        (f'{TWO}, split=by_session(weights={{"control": 0, "short": 0}})', "above 0"),
        (f'{TWO}, split=by_session(weights={{"control": -1, "short": 2}})', "or equal to 0"),
        (f"{TWO}, when=lambda: True", "must take (session)"),
        (f'{TWO}, derive={{"n": lambda a, b: 1}}', "must take (sample)"),
        (f"{TWO}, on_sample=lambda sample: 1", "must take (ctx, sample)"),
        (f"{TWO}, sample_size=2", "or equal to 30"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, arguments, cause):
    with pytest.raises(LoadError) as refused:
        load(folder({"ab/concise.py": source(arguments)}))

    assert str(refused.value).startswith("agent/ab/concise.py:2: ")
    assert cause in str(refused.value)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ab/a.py": ""}, "must define `experiment = Experiment(...)`"),
        ({"ab/a b.py": source()}, "the file's name is the experiment's"),
        ({"ab/a.py": source(), "ab.py": source()}, "keep only one of ab.py and ab/"),
    ],
)
def test_a_misplaced_experiment_is_refused(folder, files, cause):
    with pytest.raises(LoadError) as refused:
        load(folder(files))

    assert cause in str(refused.value)


def test_an_experiment_that_could_enrol_nobody_gets_a_warning(folder):
    models = source('variants={"a": Variant(), "b": Variant(model="chat:small")}')
    helper = {"instructions.md": "Go.", "agent.toml": 'description = "Goes."', "ab.py": source()}
    below = {f"subagents/helper/{name}": text for name, text in helper.items()}
    project = load(folder({"ab/first.py": models, "ab/second.py": models, **below}))

    assert [str(warning) for warning in project.warnings] == [
        "agent/subagents/helper/ab.py: ignored: only the top agent has experiments",
        "agent/ab/second.py: enrols nobody: agent/ab/first.py varies the model too; "
        "give first a holdout or a `when`",
    ]
