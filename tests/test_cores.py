import threading

import pytest

from pilz.cores import in_parallel


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)


def test_results_keep_their_order_and_the_caller_takes_the_first():
    together = threading.Barrier(3, timeout=30)

    def work(item):
        together.wait()
        return (
            item,
            threading.current_thread(),
            in_parallel(lambda _: threading.current_thread(), "ab"),
        )

    items, threads, nested = zip(*in_parallel(work, range(6)), strict=True)
    assert items == tuple(range(6)) and threads[0] is threading.current_thread()
    assert len(set(threads)) == 3 and list(nested) == [[each, each] for each in threads]


@pytest.mark.parametrize("failing", [0, 4])
def test_an_error_on_any_thread_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda item: 1 / (item - failing), range(8))
