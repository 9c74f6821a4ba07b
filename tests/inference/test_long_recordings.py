import tracemalloc

import numpy as np
import pytest
from helpers import PROMPTS, TONES, speak, write_audio

import vinn_cli
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.decoding.error_rate import score


def said(count):
    """No tone follows itself."""
    steps = np.random.default_rng(0).integers(1, 4, count)
    return [list(TONES)[place] for place in steps.cumsum() % 4]


@pytest.mark.parametrize("samples", [None, 2])
def test_a_recording_past_an_utterances_limit_gets_its_phones_and_times(trained, tmp_path, samples):
    phones, run = said(700), vinn_cli.load(trained["gauss"])
    audio = write_audio(tmp_path / "long.flac", speak(phones))
    heard = run.align(audio, samples=samples, whole=True).phones
    assert score("", phones, [phone.phone for phone in heard]).errors < 21
    # Each tone lies from 0.06 to 0.18 seconds into its 0.18.
    sounding = [phones[min(699, int((phone.start + phone.end - 0.06) / 0.36))] for phone in heard]
    assert np.mean([tone == phone.phone for tone, phone in zip(sounding, heard, strict=True)]) > 0.9
    times = [time for phone in heard for time in (phone.start, phone.end)]
    assert times == sorted(times) and 125 < times[-1] <= 126.06
    assert len(run.log_probs(audio, whole=True)) == pytest.approx(126.06 / 0.03, rel=0.005)


def test_memory_does_not_grow_with_the_length(trained, tmp_path):
    run, peaks = vinn_cli.load(trained["gauss"]), []
    for seconds in (1, 100, 400):
        audio = write_audio(tmp_path / "long.wav", np.resize(speak("a"), 8000 * seconds))
        tracemalloc.start()
        run.transcribe(audio, whole=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_folder_gives_distinct_names_in_sclites_order(vinn, trained, tmp_path):
    for name in ("s2/sa1.wav", "s1/sa1.wav", "s1/sa1.flac", "s2/b.WAV", "s2/._b.wav"):
        write_audio(tmp_path / "speech" / name, speak("c"))
    (tmp_path / "speech/notes.txt").write_text("")
    outcome = vinn("transcribe", trained["gauss"], "speech", "--format", "ctm", "--whole")
    names = list(dict.fromkeys(line.split()[0] for line in outcome.out.splitlines()))
    assert names == ["b", "s1_sa1", "s1_sa1#2", "s2_sa1"] and "skipped 1 file" in outcome.err
    (tmp_path / "empty").mkdir()
    assert "empty holds no file" in vinn("transcribe", trained["gauss"], "empty").err


def test_each_draw_has_its_own_log_probs_and_their_mean_is_the_usual_result(trained):
    run = vinn_cli.load(trained["gauss"])
    sentence, rate, _ = read_audio(Source(PROMPTS / "tt-somethingwrong.opus"))
    samples = np.concatenate([sentence, np.zeros(3 * rate, np.float32), sentence])
    each = run.log_probs(samples, rate, samples=3, each=True)
    mean = run.log_probs(samples, rate, samples=3)
    assert each.shape == (3, *mean.shape) and np.abs(each[0] - each[1]).max() > 0.1
    np.testing.assert_allclose(np.log(np.exp(each.astype(float)).mean(axis=0)), mean, atol=1e-4)
    (only,) = run.log_probs(samples, rate, each=True)
    np.testing.assert_array_equal(only, run.log_probs(samples, rate))
