"""A small image on the real base, for tests of placing and moving: a real lane takes minutes to reach a node."""

import io
import os
import uuid
from contextlib import contextmanager, nullcontext
from pathlib import Path

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.build import Builder, arguments_of
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.stages import base_stage
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import EXAMPLE, ROOT, comfy_test
from tests.e2e.local_sources import docker, registry

LANES = "linux-cpu,linux-cu132"


@contextmanager
def built():
    sources, unread, tag = Sources.from_variables(), Journal(io.StringIO()), f"comfy-test/small:{uuid.uuid4().hex[:8]}"
    files = [*filter(Path.is_file, Path(__file__).with_name("small").iterdir()), ROOT / "dockerfiles/bootstrap.py"]
    with engine() as client:
        base = base_stage(debian_image(client, pins().python, sources, unread), sources)
        Builder(client, sources, Git(sources), unread).ensure([base])
        arguments = {"PARENT": base.tag, "UV_DEFAULT_INDEX": sources.package_index, **arguments_of(base, sources)}
        with archive_of(Member(file.name, file) for file in (*files, ROOT / "images/runner.txt")) as context:
            given = {name: value for name, value in arguments.items() if value}
            client.images.build(fileobj=context, custom_context=True, tag=tag, buildargs=given, forcerm=True)
    try:
        yield tag
    finally:
        docker("rmi", "--force", tag)


@contextmanager
def published(image, folder):
    """Under the names of the real lanes and sidecar, in a path of its own so that no real run can meet it."""
    named = os.environ.get("COMFY_TEST_REGISTRY")
    with nullcontext(named) if named else registry(folder) as host:
        path = f"{host}/small-{uuid.uuid4().hex[:8]}"
        listing = comfy_test("k8s", "run", EXAMPLE, "--lane", LANES, "--registry", path, "--print-images")
        assert listing.exit_code == 0, listing.terminal
        for name in (f"{path}/small:1", *listing.stdout.split()):
            docker("tag", image, name)
            try:
                docker("push", name)
            finally:
                docker("rmi", name)
        yield path
