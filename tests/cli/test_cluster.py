"""A cluster of the test's own, on loopback and without a dashboard."""

import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.onnx_models import noise

from wavekiln.cli.batch import cluster
from wavekiln.cli.batch.planning import Task
from wavekiln.cli.batch.work import Job, Order
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.sound_flags import SoundFlags


def local_cluster(workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture
def workers():
    with local_cluster(workers=2) as local, local.get_client() as client:
        yield client


@pytest.mark.slow
def test_a_worker_that_is_killed_midway_loses_nothing(workers, cli):
    def plant_fault(grave):
        """The first worker to be halfway through a file is killed."""
        import wavekiln

        process, calls = wavekiln.Stream.process, []

        def dying(self, samples):
            calls.append(None)
            if len(calls) == 5:  # of three for each file
                try:
                    Path(grave).mkdir()
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return process(self, samples)

        wavekiln.Stream.process = dying

    Path("dry").mkdir()
    names = [f"{place}.wav" for place in range(6)]
    for place, name in enumerate(names):
        soundfile.write(f"dry/{name}", noise(80_000 + place) / 9, 48000, "FLOAT")
    cli("run", "amp.nam", "dry", "here", "--output-gain", -3)
    Path("dry/broken.wav").write_text("<html>")
    workers.run(plant_fault, str(Path("killed").absolute()))

    command = ("run", "amp.nam", "dry", "there", "--output-gain", -3, "--json")
    result = cli(*command, "--scheduler", workers.scheduler.address, status=1)
    assert Path("killed").exists() and "broken.wav" in result.err
    assert (result.json["written"] + result.json["skipped"], result.json["failed"]) == (6, 1)
    assert sorted(x.name for x in Path("there").iterdir()) == [".wavekiln", *names]
    for name in names:
        assert np.array_equal(*(soundfile.read(f"{x}/{name}")[0] for x in ("here", "there")))
    assert cli(*command, status=1).json["skipped"] == 6


@pytest.mark.slow
def test_a_lost_scheduler_ends_the_run(cli, monkeypatch):
    distributed = pytest.importorskip("distributed")
    Path("dry").mkdir()
    Path("in.wav").rename("dry/in.wav")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    with local_cluster(workers=0) as local:

        def closing_first(*futures, real=distributed.as_completed, **options):
            local.close()
            return real(*futures, **options)

        monkeypatch.setattr(distributed, "as_completed", closing_first)
        err = cli(
            "run", "amp.nam", "dry", "out", "--scheduler", local.scheduler_address, status=1
        ).err
    assert "no workers yet" in err and "the scheduler was lost" in err


def test_a_scheduler_that_does_not_answer(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    Path("dry").mkdir()
    Path("in.wav").rename("dry/in.wav")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        err = cli("run", "amp.nam", "dry", "out", "--scheduler", address, status=1).err
        assert err.startswith(f"wavekiln: cannot reach the scheduler {address}")
        assert not Path("out").exists()
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert (
            "[cluster]" in cli("run", "amp.nam", "dry", "o", "--scheduler", address, status=1).err
        )


def test_a_worker_that_is_set_up_otherwise_says_so(cli):
    job = Job(Path("elsewhere/.wavekiln/running-0"), ModelFlags(), SoundFlags(), clip=False)
    order = Order(Task(Path("amp.nam"), Path("in.wav"), Path("elsewhere/in.wav")), None)
    assert "not 0.0.1" in cluster._perform_remotely("0.0.1", job, order).error
    version = cluster.wavekiln.__version__
    assert "does not see elsewhere" in cluster._perform_remotely(version, job, order).error
    assert not Path("elsewhere").exists()


def test_a_scheduler_without_the_package_says_so():
    class Client:
        def run_on_scheduler(self, check):
            assert check()
            return False

    with pytest.raises(Exception, match="cannot import Wavekiln; install this release"):
        cluster._check_scheduler(Client(), "tcp://127.0.0.1:1")
