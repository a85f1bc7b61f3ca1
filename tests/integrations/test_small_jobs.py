"""A tiny training job and its inference for each of several libraries. None downloads anything."""

import pytest

JOBS = {
    "diffusers": "diffusion.py",
    "gpytorch": "gaussian_process.py",
    "kornia": "registration.py",
    "monai": "segmentation.py",
    "openai-whisper": "speech.py",
    "sentence-transformers": "embeddings.py",
    "stable-baselines3": "control.py",
    "torch_geometric": "graphs.py",
    "torchaudio": "audio.py",
    "trl": "instruction.py",
    "ultralytics": "detection.py",
}


@pytest.mark.parametrize("library", JOBS)
def test_a_job_follows_the_cpu(run_job, library, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    want, got = (run_job(route, JOBS[library]) for route in ("cpu", "keel run"))
    assert len(set(want["losses"])) > 1 and any(want["outputs"])
    assert got["losses"] == pytest.approx(want["losses"], rel=1e-3)
    largest = max(map(abs, want["outputs"]))
    assert got["outputs"] == pytest.approx(want["outputs"], abs=2e-3 * largest)
