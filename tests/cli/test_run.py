import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.workflows.examples import FORMULA, small_posterior, write_inputs
from topicbounds.cli.flags import COMMANDS
from topicbounds.cli.main import main


@pytest.fixture
def inputs(tmp_path):
    return write_inputs(tmp_path)


@pytest.fixture
def out(tmp_path):
    return str(tmp_path / "run")


def test_from_counts_to_a_checked_witness(inputs, out, tmp_path, capsys):
    assert main(["run", *inputs, "--topics", "3", "--draws", "3", "--out", out]) == 0
    printed = capsys.readouterr()
    assert (
        "Verdict" in printed.out and "Searching" in printed.err and "Searching" not in printed.out
    )
    table = pd.read_csv(f"{out}/ranges.csv")
    assert list(table.columns[:6]) == ["statistic", "item", "estimate", "lower", "upper", "search"]

    file = tmp_path / "witness.npz"
    words = [
        "witness",
        out,
        "--statistic",
        "herfindahl",
        "--item",
        "d7",
        "--end",
        "upper",
        "--draw",
        "2",
        "--out",
        str(file),
    ]
    assert main(words) == 0
    value = (np.load(file)["shares"][7] ** 2).sum()
    assert f"{value:.8g}" in capsys.readouterr().out
    assert value == pytest.approx(tb.read_run(out).by_draw("herfindahl", "d7")["upper"][2])
    assert main(words) == 2 and "exists already" in capsys.readouterr().err

    assert main(["verify", out]) == 0
    table.assign(upper=table["upper"] + 0.01).to_csv(f"{out}/ranges.csv", index=False)
    assert main(["verify", out]) == 1


def test_a_supplied_model_keeps_its_estimate(inputs, out, tmp_path):
    model = small_posterior().mean()
    model.save(tmp_path / "model.npz")
    assert main(["run", "--model", str(tmp_path / "model.npz"), *inputs[1:], "--out", out]) == 0
    expected = tb.Regression(FORMULA)(model)["treated"]
    assert pd.read_csv(f"{out}/ranges.csv")["estimate"][0] == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    ("options", "search"),
    [
        (["--search", "walk"], "walk"),
        (["--restarts", "3", "--no-extrapolation"], "restarts"),
        (["--method", "sample", "--restarts", "3"], "restarts"),
        (["--method", "sample", "--restarts", "3", "--starts", "posterior"], "restarts"),
        (["--sampler", "gibbs", "--burn-in", "10", "--prior"], "direct"),
        (
            ["--name", "a=w1,w2", "--statistic", "group_means(share(a))", "--errors", "hc1"],
            "direct",
        ),
        (["--share-bound", "d1", "w1", "0", "0.99"], "direct"),
    ],
)
def test_each_method_gives_a_run_that_verifies(inputs, out, options, search):
    assert (
        main(["run", *inputs, "--topics=3", "--alpha=1", "--draws=2", "--out", out, *options]) == 0
    )
    assert pd.read_csv(f"{out}/ranges.csv")["search"][0] == search
    assert main(["verify", out]) == 0


@pytest.mark.slow
def test_profile_and_sweep_write_tables_and_plots(inputs, tmp_path):
    profile, sweep = tmp_path / "profile", tmp_path / "sweep"
    assert (
        main(
            [
                "profile",
                *inputs,
                "--topics",
                "3",
                "--restarts",
                "2",
                "--loss",
                "2",
                "--out",
                str(profile),
            ]
        )
        == 0
    )
    assert (
        main(
            [
                "sweep",
                *inputs,
                "--topics",
                "2,3",
                "--alpha",
                "1,2",
                "--draws",
                "1",
                "--out",
                str(sweep),
            ]
        )
        == 0
    )
    assert pd.read_csv(profile / "profile.csv")["loss"].min() == 0
    assert len(pd.read_csv(sweep / "sweep.csv")) == 4
    for picture in profile / "profile.png", sweep / "sweep.png":
        assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--topics"),
        (["--topics", "26"], "too many"),
        (["--topics", "0"], "at least 1"),
        (["--topics", "3", "--regress", "herfindahl ~ traeted"], "Did you mean 'treated'"),
        (["--topics", "3", "--regress", "herfindahl ~ x + I(2 * x)"], "collinear"),
        (["--topics", "3", "--focus", "nothing"], "Choose from"),
        (["--topics", "3", "--alpha", "-1"], "alpha"),
        (["--topics", "3", "--alpha", "nan"], "alpha"),
        (["--topics", "3", "--draws", "0"], "draws"),
        (["--topics", "3", "--workers", "0"], "workers"),
        (["--topics", "3", "--level", "95"], "between 0 and 1"),
        (["--topics", "3", "--sampler", "variational", "--thin", "2"], "--sampler gibbs"),
        (["--topics", "3", "--dominant", "missing"], "not among the model's terms"),
        (["--topics", "3", "--method", "sample", "--search", "direct"], "uses restarts"),
        (["--topics", "3", "--draws", "100000000000"], "at most 1,000,000 draws"),
    ],
)
def test_bad_input_is_one_message_before_any_work(inputs, tmp_path, capsys, options, message):
    assert main(["run", *inputs, "--out", str(tmp_path / "run"), *options]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out
    assert not list(tmp_path.rglob("*.npz"))


def test_a_refused_command_does_not_block_the_corrected_one(inputs, out):
    command = ["run", *inputs, "--topics", "2", "--draws", "1", "--out", out, "--alpha"]
    assert [main([*command, alpha]) for alpha in ("-1", "1")] == [2, 0]


def test_help_imports_no_numerical_library():
    script = (
        "import contextlib, sys\n"
        "from topicbounds.cli.main import main\n"
        f"for command in {list(COMMANDS)}:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([command, '--help'])\n"
        "sys.exit(bool({'numpy', 'pandas', 'numba', 'matplotlib'} & sys.modules.keys()))\n"
    )
    assert "--regress" in subprocess.check_output([sys.executable, "-c", script], text=True)
