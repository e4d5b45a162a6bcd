from xml.etree import ElementTree

import pytest

from comfy_test.errors import BrokenError
from comfy_test.host.output.derived import write_derived
from comfy_test.host.output.recording import run_and_record
from comfy_test.report.junit import junit_xml


def suite_of(folder):
    return ElementTree.fromstring(junit_xml(write_derived(folder)).encode()).find("testsuite")


def outcomes(suite):
    kinds = ("failure", "error", "skipped")
    return {
        case.get("name"): next((part.tag for part in case if part.tag in kinds), None)
        for case in suite.iter("testcase")
    }


def test_a_passed_run_has_a_clean_case_for_each_level_and_workflow(build_lane):
    suite, idle = suite_of(build_lane()), {"Unused": "skipped"}
    assert outcomes(suite) == dict.fromkeys(["install", "registration", "execution", "gradient", "swirl"]) | idle
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "0", "0", "1"]


def test_a_failure_has_its_place_evidence_and_next_step(build_lane):
    suite = suite_of(build_lane("failed"))
    case = suite.find("testcase[@name='swirl']")
    assert (case.get("file"), case.get("line"), suite.get("failures")) == ("swatches.py", "41", "2")
    assert case.find("failure").get("message") == "Swirl (node 2) raised ValueError: no angle"
    assert "Traceback:" in case.find("failure").text
    assert "Next: Mend it." in case.find("failure").text


def test_a_broken_run_is_an_error_and_nothing_in_it_passes(build_lane):
    suite = suite_of(build_lane("broken"))
    assert set(outcomes(suite).values()) == {"error", "skipped"}
    assert "Docker engine" in suite.find("testcase/error").get("message")


@pytest.mark.parametrize(("severity", "strict"), [("error", False), ("warning", True)])
def test_a_run_that_fails_outside_any_level_still_has_a_failure(new_lane, severity, strict):
    lane = new_lane(levels=("install", "registration"), workflows=(), strict=strict)
    lane.find(severity, "config-no-effect", "A key has no effect.")
    lane.install(nodes=())
    assert outcomes(suite_of(lane.finish())) == {"setup": "failure", "install": None, "registration": None}


def test_markup_and_escapes_stay_text(new_lane):
    words = '"/><x>]]>&amp;\x1b[31m\x00\uffff'
    lane = new_lane(pack=words, levels=("execution",), workflows=("swirl",))
    with lane.level("execution"):
        lane.workflow("swirl", error=words, media=False)
    suite, shown = suite_of(lane.finish()), '"/><x>]]>&amp;␛[31m␀\ufffd'
    assert suite.get("name") == f"{shown} on linux-cpu"
    assert suite.find("testcase[@name='swirl']/failure").get("message") == shown
    assert suite.find(".//x") is None


def test_a_recorded_run_leaves_the_file_even_if_it_breaks(new_lane, tmp_path):
    def steps(_):
        raise BrokenError("No engine.")

    run = run_and_record(tmp_path / "lane", new_lane().start, steps, (), ())
    assert ElementTree.parse(run.folder / "junit.xml").find(".//error").get("message") == "No engine."
