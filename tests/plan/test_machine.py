import pytest

from nuseg.plan.machine import Machine, Request


@pytest.mark.parametrize("wanted", [1, 4])
def test_threads_add_up_to_the_cores(wanted):
    for cores in range(1, 130):
        threads = Request(threads=wanted, gpu=1).on(Machine(cores, 10**5, gpus=0)).threads
        assert cores % threads == 0
        assert threads >= min(wanted, cores)
        assert threads == wanted or cores % wanted


def test_a_local_job_takes_a_gpu_exactly_when_there_is_one():
    assert Request(gpu=0).on(Machine(8, 10**5, gpus=2)).resources()["gpu"] == 1
    assert "gpu" not in Request(gpu=1).on(Machine(8, 10**5, gpus=0)).resources()
    assert Request(gpu=1).on(None).resources()["gpu"] == 1


def test_a_retry_asks_for_more():
    asked = Request(mem_mb=1000, runtime=30).resources()
    assert [asked["mem_mb"](None, attempt) for attempt in (1, 2, 3)] == [1000, 2000, 3000]
    assert [asked["runtime"](None, attempt) for attempt in (1, 2, 3)] == [30, 60, 90]
