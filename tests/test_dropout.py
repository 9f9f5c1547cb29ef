"""MC dropout's use of memory."""

import tracemalloc

from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit


def measure_peak_bytes(sample_count):
    observations = make_observations(*simulate_wave(20))
    model = fit(observations, "dropout", epochs=1, hidden=(8, 8), samples=sample_count)
    tracemalloc.start()
    try:
        model.predict(make_inputs([0.0]))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_dropout_prediction_memory_is_linear_in_samples():
    assert measure_peak_bytes(800) < 5 * measure_peak_bytes(200)
