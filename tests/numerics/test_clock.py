from sure_dist.numerics import clock


def test_nested_pauses_are_left_out_once(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(clock, "time", type("Time", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr(clock, "_thread", type("Thread", (), {}))
    start = clock.working_seconds()
    now[0] += 1
    with clock.paused():
        now[0] += 10
        with clock.paused():
            now[0] += 20
    now[0] += 2
    assert clock.working_seconds() - start == 3
