import io
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from comfy_test.cli.display.streams import GuardedStream, report_runs_to_github
from comfy_test.host.output.derived import write_derived
from comfy_test.host.output.recording import LaneRun
from comfy_test.report.github import MOST_BYTES, annotations_for, defused, lane_summary

HOSTILE = "</pre><img src=x>\n\n# big [link](http://x) **bold**\r\n::add-mask::a\r ##[error]b \x1b[31m%0A"


def commands_in(output):
    """The lines that GitHub's runner would obey."""
    lines = output.replace("\r", "\n").split("\n")
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture
def with_findings(new_lane):
    def build(count=1, severity="error", message="It broke.", start=None, **where):
        lane = new_lane(levels=("install", "registration"), workflows=(), **start or {})
        lane.install()
        for number in range(count):
            lane.find(severity, "node-raised", message, level="install", **{"line": number + 1} | where)
        return write_derived(lane.finish())

    return build


def test_an_annotation_lands_on_the_packs_line_within_its_repository(build_lane, tmp_path, monkeypatch):
    pack, summary = tmp_path / "repo/packs/mine", tmp_path / "summary"
    pack.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    folder, out = build_lane("failed"), io.StringIO()
    report_runs_to_github([LaneRun(folder, write_derived(folder))], str(pack), GuardedStream(out))
    assert out.getvalue() == (
        "::error title=node-raised in workflow swirl,file=packs/mine/swatches.py,line=41"
        "::Swirl (node 2) raised ValueError: no angle%0ANext: Mend it.\n"
    )
    assert "on linux-cpu: failed" in summary.read_text()
    assert "2 of 3 nodes ran" in summary.read_text()


@pytest.mark.parametrize(("prefix", "file"), [(None, "a.py"), ("", "../a.py"), ("", "/a.py")])
def test_a_file_outside_the_repository_is_named_but_not_marked(with_findings, prefix, file):
    [annotation] = annotations_for([with_findings(file=file)], prefix)
    assert annotation.file is None
    assert annotation.message.startswith(f"{file}:1: It broke.")


def test_what_github_would_drop_is_counted_and_lanes_share_annotations(with_findings):
    kept = annotations_for([with_findings(25, file="a.py")] * 2, "")
    assert [annotation.line for annotation in kept] == [*range(1, 10), None]
    assert kept[-1].message.startswith("16 more errors")


def test_a_strict_failure_is_an_error_too(with_findings):
    kept = annotations_for([with_findings(severity="warning", start={"strict": True})], "")
    assert [annotation.kind for annotation in kept] == ["error", "warning"]


def test_an_annotation_stays_one_command(with_findings):
    [annotation] = annotations_for([with_findings(message=HOSTILE, file="a,line=9::b\n.py")], "")
    _, properties, message = str(annotation).split("::", 2)
    assert properties == "error title=node-raised,file=a%2Cline=9%3A%3Ab%0A.py,line=1"
    assert message.isprintable()
    assert "␛[31m%250A" in message


def test_the_summary_is_one_block_in_which_a_packs_words_are_text(with_findings):
    fields = dict.fromkeys(("message", "hint", "file", "node", "workflow", "detail"), HOSTILE)
    summary = lane_summary(with_findings(start={"pack": HOSTILE}, **fields))
    assert [token.type for token in MarkdownIt().parse(summary)] == ["html_block"]
    assert summary.count("&lt;/pre&gt;&lt;img src=x&gt;") == 7
    assert "<img" not in summary
    assert "\x1b" not in summary


def test_a_huge_run_fits_the_summary(with_findings):
    results = with_findings(200, message="&" * 5000, detail='"' * 20000)
    assert len(lane_summary(results).encode()) < MOST_BYTES
    assert "170 more findings" in lane_summary(results)
    brief = lane_summary(results, room=5000)
    assert len(brief) < 5000
    assert "on linux-cpu: failed" in brief


PIECES = st.lists(st.sampled_from([":", "::", "#", "##[", "[", " ", "\t", "\xa0", "\n", "\r", "error", "\\"]))


@given(PIECES)
def test_no_text_makes_a_command_however_it_is_cut_up(pieces):
    out = io.StringIO(newline="")
    GuardedStream(out).writelines(pieces)
    assert commands_in(out.getvalue()) == []
    assert out.getvalue().count("error") == pieces.count("error")


@given(PIECES)
def test_json_keeps_its_value(pieces):
    assert json.loads(defused(json.dumps(["".join(pieces)], indent=2))) == ["".join(pieces)]


def test_a_run_in_a_job_prints_our_commands_and_none_of_the_packs(tmp_path):
    pack = tmp_path / "##[error]pack"
    pack.mkdir()
    (pack / "__init__.py").touch()
    (pack / "comfy-test.toml").write_text('[test]\n"x\\n::add-mask::y" = 1\n')
    job = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(pack), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    done = subprocess.run(
        [sys.executable, "-m", "comfy_test", "docker", "run", pack, "--json", "--logs", tmp_path / "logs"],
        env=os.environ | job | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine", "COMFY_TEST_INSTALL_VIDEO": "off"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert json.loads(done.stdout)[0]["pack"] == pack.name
    assert [line.split("::")[1] for line in commands_in(done.stdout + done.stderr)] == [
        "error title=linux-cpu%3A the run broke%2C through no fault of the pack",
        "warning title=config-no-effect,file=comfy-test.toml",
    ]
    assert ": :add-mask::y" in done.stderr
    assert "on linux-cpu: broken" in (tmp_path / "summary").read_text()
