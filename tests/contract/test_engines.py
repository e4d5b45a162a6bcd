"""What must hold on each kind of engine, with tiny images. Set DOCKER_HOST to try Podman or the containerd store."""

import gzip
import hashlib
import io
import json
import os
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.base import Egress, Pod
from comfy_test.executors.docker.engine import MANAGED, RUN, architecture_of, engine, image_id
from comfy_test.executors.docker.executor import DockerExecutor, remove_container, remove_run
from comfy_test.host.features.replay.images import _obtain
from comfy_test.host.images import stages
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import RECORD, ImageRecord, local_images, remove
from comfy_test.host.images.choose import describe
from comfy_test.host.images.commit_container import build_container
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.inventory import inventory
from comfy_test.host.images.registry import push
from comfy_test.host.io.archive import Member
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import Sources
from comfy_test.model.lock import LockedImage
from tests.e2e.local_sources import free_port, registry

UNREAD = Journal(io.StringIO())
FACTS = dict.fromkeys(("recipe", "torch_build", "torch", "python", "comfyui_source", "base", "requirements"), "tiny")


@pytest.fixture(params=["absent", "failing"])
def faulty_helper(request, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": request.param}))
    helper = tmp_path / "docker-credential-failing"
    helper.write_text("#!/bin/sh\necho 'The login has expired.'\nexit 1\n")
    helper.chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return request.param


@pytest.fixture
def client():
    with engine() as client:
        yield client


@pytest.fixture
def debian(client):
    return debian_image(client, pins().python, Sources.from_variables(), UNREAD)


@pytest.fixture
def lane(client):
    """An image of one empty layer, which is named and labelled as a lane is."""
    tag = f"comfy-test/lane:{uuid.uuid4().hex[:16]}"
    record = ImageRecord(**FACTS, sources={"test": tag}, comfyui_commit=None, comfyui_date=None)
    dockerfile = io.BytesIO(b'FROM scratch\nCOPY Dockerfile /\nCMD ["absent"]\n')
    client.images.build(
        fileobj=dockerfile, tag=tag, labels={MANAGED: "true", RECORD: record.model_dump_json()}, rm=True
    )
    yield tag
    if image_id(client, tag):
        remove(client, tag)


def build(client, parent, instructions, kind="system", **args):
    """Builds a stage. The engine's builder makes a `system` stage, and a `base` stage takes one commit."""
    tag, sources = f"comfy-test/temporary:{uuid.uuid4().hex[:8]}", Sources.from_variables()
    dockerfile = f"ARG PARENT\nFROM $PARENT\n{instructions}\n".encode()
    stage = SimpleNamespace(**vars(stages.Stage(kind, parent, 0, args, {"file": b"."})), tag=tag, dockerfile=dockerfile)
    Builder(client, sources, Git(sources), UNREAD).ensure([stage])
    return tag


def test_a_faulty_credential_helper_stops_no_build(faulty_helper, client, debian):
    tag = build(client, debian, "RUN true")

    assert image_id(client, tag)
    client.api.remove_image(tag)


@pytest.mark.parametrize("kind", ["system", "base"])
def test_a_failed_step_ends_the_build(client, debian, kind):
    with pytest.raises(BrokenError, match=r"can't be built: .*the step failed"):
        build(client, debian, "RUN echo the step failed; false", kind)


def test_one_commit_makes_the_image_that_the_builder_makes(client, debian):
    instructions = (
        'ENV A=1 \\\n  B=2\nLABEL made=here\nCOPY . /new/folder/\nRUN test -s /new/folder/file\nCMD ["a", "b c"]'
    )
    found = []
    for kind in ("system", "base"):
        image = client.images.get(tag := build(client, debian, instructions, kind))
        config = image.attrs["Config"]
        found.append((config["Cmd"], sorted({*config["Env"]} - {"container=podman"}), image.labels["made"]))
        client.api.remove_image(tag)

    assert found[0] == found[1]
    assert (found[1][0], found[1][1][:2]) == (["a", "b c"], ["A=1", "B=2"])


def test_an_image_that_holds_a_mirrors_login_is_not_pushed(client, debian):
    instructions = 'ARG DEBIAN_MIRROR\nRUN echo "$DEBIAN_MIRROR" > /sources.list'
    tag = build(client, debian, instructions, "base", DEBIAN_MIRROR="http://ann:secret@mirror.invalid/debian")

    with pytest.raises(ConfigError, match="has a login"):
        push(client, tag, f"127.0.0.1:{free_port()}/ann/base:1", UNREAD)
    client.api.remove_image(tag)


def test_a_local_lane_is_listed_and_removed_by_its_own_tag_and_has_no_digest(client, lane):
    assert lane in [image.tag for image in local_images(client)]
    assert [(image.held, image.digests) for image in inventory(client) if image.name == lane] == [(None, ())]
    assert describe(client, lane, "recipe").digests == ()

    remove(client, lane)
    assert image_id(client, lane) is None


def test_a_replay_finds_by_digest_what_another_store_gave_another_id(faulty_helper, client, lane, tmp_path, caplog):
    with registry(tmp_path / "registry") as host:
        digest = push(client, lane, f"{host}/ann/{lane.partition('/')[2]}", UNREAD)
        locked = describe(client, lane, stages.sidecar_recipe()).model_copy(update={"id": f"sha256:{'0' * 64}"})
        remove(client, lane)
        assert (digest in locked.digests, image_id(client, digest)) == (True, None)
        found = _obtain(client, locked, UNREAD)

    assert lane in found.labels[RECORD]
    assert f"docker-credential-{faulty_helper} failed" in caplog.text
    remove(client, found.id)
    assert image_id(client, found.id) is None


def packed_anew(digest):
    """The same image with its layer compressed in another way, as the classic store pushes one that it has pulled."""
    repository, _, reference = digest.partition("@")
    url = "http://{}/v2/{}".format(*repository.split("/", 1))
    kinds = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json"
    answer = requests.get(f"{url}/manifests/{reference}", headers={"Accept": kinds}, timeout=30)
    manifest = answer.json()
    [layer] = manifest["layers"]
    blob = gzip.compress(gzip.decompress(requests.get(f"{url}/blobs/{layer['digest']}", timeout=30).content), 1)
    layer |= {"digest": f"sha256:{hashlib.sha256(blob).hexdigest()}", "size": len(blob)}
    upload = requests.post(f"{url}/blobs/uploads/", timeout=30).headers["Location"]
    requests.put(upload, blob, params={"digest": layer["digest"]}, timeout=30).raise_for_status()
    kind = {"Content-Type": answer.headers["Content-Type"]}
    stored = requests.put(f"{url}/manifests/anew", json.dumps(manifest), headers=kind, timeout=30)
    return f"{repository}@{stored.headers['Docker-Content-Digest']}"


def test_a_pulled_image_is_known_for_ours_though_the_engine_had_unpacked_its_layer_before(client, lane, tmp_path):
    with registry(tmp_path / "registry") as host:
        digest = packed_anew(push(client, lane, f"{host}/ann/{lane.partition('/')[2]}", UNREAD))
        found = _obtain(
            client,
            LockedImage(tag=lane, id=f"sha256:{'0' * 64}", digests=[digest], recipe=stages.sidecar_recipe()),
            UNREAD,
        )
    if found and found.id != image_id(client, lane):
        remove(client, found.id)

    assert (lane in found.labels[RECORD], found.attrs["Architecture"]) == (True, architecture_of(client))


def test_a_commit_extends_the_path(client, debian):
    first, second = (f"comfy-test/temporary:{uuid.uuid4().hex[:8]}" for _ in range(2))
    with build_container(client, debian) as draft:
        draft.commit(first, {}, None, "PATH=/usr/bin:/bin")
    with build_container(client, first) as draft:
        draft.commit(second, {"made": "here"}, "1000:1000", "CUDA_HOME=/cuda PATH=$PATH:/cuda/bin")
    config = client.images.get(second).attrs["Config"]
    for tag in (second, first):
        client.api.remove_image(tag)

    assert {"CUDA_HOME=/cuda", "PATH=/usr/bin:/bin:/cuda/bin"} <= set(config["Env"])
    assert (config["User"], config["Labels"]["made"]) == ("1000:1000", "here")


def test_an_engine_is_reached_through_the_users_ssh(debian, tmp_path, monkeypatch):
    """The stand-in for ssh runs the remote command here."""
    own = os.environ.get("DOCKER_HOST", "")
    script = f'#!/bin/bash\necho "$@" >{tmp_path}/asked\nDOCKER_HOST={own} exec sh -c "${{!#}}"\n'
    (tmp_path / "ssh").write_text(script)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_HOST", "ssh://ann@builder.invalid:2222")
    said = []
    with engine() as client, build_container(client, debian) as draft:
        draft.put("/tmp", [Member("large", bytes(3 << 20))])
        code = draft.run(["wc", "-c", "/tmp/large"], {}, said.append)

    assert (code, said) == (0, [f"{3 << 20} /tmp/large"])
    assert (tmp_path / "asked").read_text().endswith("ssh://ann@builder.invalid:2222 docker system dial-stdio\n")


def test_the_containers_of_a_killed_run_are_removed(client, small_image):
    run_id = uuid.uuid4().hex
    DockerExecutor(client).start(Pod(run_id, small_image, small_image, memory_bytes=2**29))
    remove_run(client, run_id)

    assert client.api.containers(all=True, filters={"label": f"{RUN}={run_id}"}) == []


def test_the_firewall_holds_for_both_containers_and_outlasts_a_cut(client, small_image):
    with socket.socket() as closed, socket.socket() as allowed, ExitStack() as held:
        held.callback((executor := DockerExecutor(client)).stop)
        subnets = (each["Subnet"] for each in client.api.inspect_network("bridge")["IPAM"]["Config"])
        gateway = next(subnet for subnet in subnets if "." in subnet).rpartition(".")[0] + ".1"
        egress = Egress(allowed=((gateway, port := free_port()),))
        executor.start(Pod(uuid.uuid4().hex, small_image, small_image, memory_bytes=2**29, egress=egress))
        for server, its_port in ((closed, 0), (allowed, port)):  # Podman makes its bridge with the first container.
            server.bind((gateway, its_port))
            server.listen()
        call = (
            f"import socket; print(*(socket.socket().connect_ex(at) for at in {closed.getsockname(), (gateway, port)}))"
        )
        said = [b"".join(executor.exec(role, ["python3", "-c", call])) for role in ("lane", "sidecar")]
        assert (executor.cut_network(), executor.restore_network()) == (None, None)
        said.append(b"".join(executor.exec("lane", ["python3", "-c", call])))

    assert said == [b"111 0\n"] * 3


def test_two_processes_may_remove_the_same_container_at_once(client, small_image):
    """A resumed run and the janitor of the killed one do so."""
    name = client.containers.run(small_image, entrypoint=["sleep", "60"], labels={MANAGED: "true"}, detach=True).name

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: remove_container(client, name), range(8)))

    assert client.containers.list(all=True, filters={"name": name}) == []
