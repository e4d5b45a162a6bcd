import io
import threading
from types import SimpleNamespace

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.base import Gpus
from comfy_test.executors.docker.executor import device_request
from comfy_test.host.io.journal import Journal
from comfy_test.host.launchers.docker.gpu import passthrough
from comfy_test.host.launchers.docker.gpu.cards import cards_in, picked, picks_in, usable, with_slices
from comfy_test.host.launchers.docker.gpu.passthrough import Machine, Passthrough, explain
from comfy_test.host.launchers.docker.gpu.turns import Offer, reserve_gpus
from comfy_test.host.settings.data import pins

CU128, CU130 = (pins().cuda_builds[name] for name in ("cu128", "cu130"))
NO_ROUTE = ['could not select device driver "" with capabilities: [[gpu]]', 'could not select device driver "cdi"']


def cards(driver="580.65.06", *capabilities):
    rows = (
        f"{n}, GPU-a{n}f, {driver}, {level}, [N/A], Card, No. {n}\r\n"
        for n, level in enumerate(capabilities or ["8.9"])
    )
    return cards_in("WARNING: infoROM is corrupted\n" + "".join(rows))


@pytest.mark.parametrize(
    ("text", "indexes"),
    [("all", [0, 1, 2]), ("2, 0", [0, 2]), ('"device=1"', [1]), ("GPU-A1", [1]), ("ALL", [0, 1, 2])],
)
def test_gpus_are_picked_by_index_or_uuid(text, indexes):
    assert [card.index for card in picked(cards("580", 8.9, 8.9, 8.9), picks_in(text))] == indexes


@pytest.mark.parametrize("text", ["first", "0,", "all,0", "-1", "²"])
def test_other_words_are_wrong_usage(text):
    with pytest.raises(ConfigError, match="nvidia-smi -L"):
        picks_in(text)


@pytest.mark.parametrize("pick", ["7", "gpu-a"])
def test_a_pick_that_names_none_or_several_lists_what_there_is(pick):
    with pytest.raises(BrokenError, match=r"The engine has GPU 0 \(Card, No. 0\), GPU 1"):
        picked(cards("580", 8.9, 8.9), [pick])


@pytest.mark.parametrize(
    ("driver", "capability", "build", "words"),
    [
        ("575.57.08", 8.9, CU130, "needs 580 or later. Update the driver, or use a lane with CUDA 12.8"),
        ("520.61", 8.9, CU128, r"needs 525 or later. Update the driver\.$"),
        ("580.65", 7.0, CU130, "needs 7.5 or more. Use a newer card, or use a lane with CUDA 12.8"),
        ("580.65", 6.1, CU128, "needs 7.0 or more. Use a newer card, or a CPU lane"),
    ],
)
def test_too_old_a_driver_or_card_is_broken_with_the_fix(driver, capability, build, words):
    with pytest.raises(BrokenError, match=words):
        usable(cards(driver, capability), build)


def test_an_old_card_is_passed_over_unless_it_was_named():
    mixed = cards("580", 6.1, 12.0, "[N/A]")
    assert [card.index for card in usable(mixed, CU130)] == [1, 2]
    with pytest.raises(BrokenError, match="GPU 0"):
        usable(mixed, CU130, each=True)


@pytest.mark.parametrize(
    ("answers", "machine", "lacks", "words"),
    [
        (NO_ROUTE, Machine(False, False), "GPU", "no NVIDIA GPU"),
        (NO_ROUTE, Machine(True, False), "driver", "no NVIDIA driver is loaded"),
        (NO_ROUTE, Machine(True, True), "toolkit", "nvidia-ctk runtime configure"),
        (NO_ROUTE, None, "toolkit", "no GPU, or no toolkit"),
        (['exec: "nvidia-smi": executable file not found in $PATH'] * 2, None, "toolkit", "attached nothing"),
        (
            ["nvidia-container-cli: initialization error: nvml error: driver/library version mismatch", NO_ROUTE[1]],
            Machine(True, True),
            "driver",
            "version mismatch",
        ),
        (['Field "compute_cap" is not a valid field to query.'], None, "driver", "too old"),
    ],
)
def test_the_engines_refusal_becomes_a_cause(answers, machine, lacks, words):
    error = explain(answers, machine)
    assert error.lacks == lacks and words in str(error)


def test_each_route_names_a_card_in_its_own_way():
    both = cards("580", 8.9, 8.9)
    by_toolkit, by_cdi = (
        device_request(Passthrough(route, both, naming).of(both[1:]))
        for route, naming in (("nvidia", "uuid"), ("cdi", "number"))
    )
    assert (by_toolkit.device_ids, by_toolkit.count) == (["GPU-a1f"], 0)
    assert by_toolkit.capabilities == [["gpu", "compute", "utility", "video", "graphics"]]
    assert (by_cdi.driver, by_cdi.device_ids) == ("cdi", ["nvidia.com/gpu=1"])
    assert (device_request(Gpus("nvidia")).count, device_request(Gpus("cdi")).device_ids) == (
        -1,
        ["nvidia.com/gpu=all"],
    )


def test_the_slices_of_a_divided_card_take_its_place():
    rows = "".join(
        f"{n}, GPU-a{n}f, 580.65, 8.0, {mig}, A100\n" for n, mig in enumerate(["Enabled", "Disabled", "Enabled"])
    )
    listing = (
        "GPU 0: A100 (UUID: GPU-a0f)\n  MIG 3g.20gb     Device  0: (UUID: MIG-b0)\n"
        "  MIG 1g.5gb      Device  1: (UUID: MIG-b1)\nGPU 1: A100 (UUID: GPU-a1f)\nGPU 2: A100 (UUID: GPU-a2f)\n"
    )
    found = with_slices(cards_in(rows), listing)

    assert [(card.number, card.uuid) for card in usable(found, CU130)] == [
        ("0:0", "MIG-b0"),
        ("0:1", "MIG-b1"),
        ("1", "GPU-a1f"),
    ]
    assert [str(card) for card in picked(found, picks_in("0:1,MIG-B1"))] == ["GPU 0:1 (A100, MIG 1g.5gb)"]
    with pytest.raises(BrokenError, match=r"GPU 2 .* is in MIG mode"):
        usable(picked(found, ["2"]), CU130)


TWO = "0, GPU-a0f, 580.65, 8.9, [N/A], Card\n1, GPU-a1f, 580.65, 8.9, [N/A], Card\n"


@pytest.mark.parametrize(
    ("in_the_spec", "asked"),
    [
        ({"0", "1"}, Gpus("cdi", ("1",))),
        ({"GPU-a0f", "GPU-a1f"}, Gpus("cdi", ("GPU-a1f",))),
        (set(), Gpus("cdi", visible=("GPU-a1f",))),
    ],
)
def test_a_lane_asks_only_for_names_that_the_cdi_spec_has(monkeypatch, in_the_spec, asked):
    def answer(client, image, gpus):
        return TWO if set(gpus.devices) <= in_the_spec else "unresolvable CDI devices"

    monkeypatch.setattr(passthrough, "_ask", answer)
    spec = {"DiscoveredDevices": [{"ID": "nvidia.com/gpu=all"}]}
    found = passthrough.find_passthrough(
        SimpleNamespace(info=lambda: spec, version=lambda: {"Arch": "amd64"}), "a", str
    )

    assert found.of(found.cards[1:]) == asked


def test_lanes_get_a_gpu_each_and_the_next_waits_for_one(tmp_path, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(tmp_path))
    both, waiting, got = cards("580", 8.9, 8.9), threading.Event(), []
    offer = Offer(Passthrough("cdi", both, "number"), tuple((card,) for card in both))

    def third():
        journal = Journal(io.StringIO(), listeners=[lambda entry: "Waiting" in entry.event.text and waiting.set()])
        with reserve_gpus(offer, journal) as gpus:
            got.append(gpus.devices)

    with reserve_gpus(offer, Journal(io.StringIO())) as first:
        with reserve_gpus(offer, Journal(io.StringIO())) as second:
            (thread := threading.Thread(target=third)).start()
            assert waiting.wait(30) and not got
        thread.join()
    assert [first.devices, second.devices, *got] == [("0",), ("1",), ("1",)]
