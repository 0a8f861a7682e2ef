from jaxanneal.driver import chunks


def test_chunks_grow_although_pausing_many_waves_takes_longer_than_a_usual_chunk(monkeypatch):
    class ManyWaves(chunks.Job):
        title, first_chunk, waves = "", 1, [None] * 5000
        clock, done = 0.0, 0

        def finished(self):
            return self.done >= 10_000

        def advance(self, steps):
            self.clock += 2e-4 * len(self.waves) + 0.01 * steps
            self.done += steps
            return steps

        def progress(self):
            return None, ""

    job = ManyWaves()
    monkeypatch.setattr(chunks, "monotonic", lambda: job.clock)
    assert not chunks.drive(job, None, False)
    assert job.clock < 1.25 * 0.01 * job.done
