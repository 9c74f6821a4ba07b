import numpy as np
import pytest
from helpers import speak, write_audio
from scipy import signal

from vinn_cli.audio.degradations import Degradation
from vinn_cli.audio.reading import Sound
from vinn_cli.compose.evaluation_overrides import parse_evaluation_overrides
from vinn_cli.utils.errors import UserError


def under(*words):
    return Degradation(parse_evaluation_overrides([str(word) for word in words]).condition)


def sound(samples, rate=16000):
    return Sound(np.asarray(samples, np.float32), rate)


def decibels(ours, theirs):
    return 10 * np.log10(np.mean(np.square(ours)) / np.mean(np.square(theirs)))


@pytest.fixture
def noises(tmp_path):
    random = np.random.default_rng(0)
    write_audio(tmp_path / "noise/short.wav", 0.3 + 0.01 * random.standard_normal(900), 44100)
    swelling = np.linspace(0, 0.2, 80000)[:, None] * random.standard_normal((80000, 2))
    write_audio(tmp_path / "noise/more/long.flac", swelling, 8000)
    return tmp_path / "noise"


@pytest.mark.parametrize("snr", [30, 10, 0, -5])
@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_the_noise_has_the_ratio_that_was_asked(snr, rate, noises):
    clean = sound(speak("abcda", rate), rate)
    for origin in ("null", noises):
        distortion = under("condition=noise", f"condition.snr={snr}", f"condition.path={origin}")
        for seed in "abcd":
            added = distortion(clean, seed) - clean.samples
            assert decibels(clean.samples, added) == pytest.approx(snr, abs=0.02)


def test_generated_noise_has_the_same_power_in_each_octave_of_speech():
    clean = sound(speak("ab" * 30, 48000), 48000)
    hertz, power = signal.welch(
        under("condition=noise")(clean, "") - clean.samples, 48000, nperseg=8192
    )
    octaves = [power[(low <= hertz) & (hertz < 2 * low)].sum() for low in 125 * 2 ** np.arange(6)]
    assert np.ptp(10 * np.log10(octaves)) < 0.7
    assert power[hertz > 8100].sum() < 1e-4 * power.sum()


@pytest.mark.parametrize("name", ["noise", "room"])
def test_it_is_seeded_by_the_utterance_and_by_no_name(name, noises):
    clean, words = sound(speak("abc", 16000)), (f"condition={name}", f"condition.path={noises}")
    before = [under(*words[:count])(clean, "one") for count in (1, 2)], under(*words).as_plain()
    (noises / "short.wav").rename(noises / "a.wav")
    after = [under(*words[:count])(clean, "one") for count in (1, 2)], under(*words).as_plain()
    assert np.array_equal(before[0], after[0]) and before[1] == after[1]
    assert not np.array_equal(after[0][0], under(words[0])(clean, "another"))
    assert str(noises) not in str(after[1])


def test_a_generated_echo_falls_by_60_db_in_its_time():
    echoed = under("condition=room", "condition.seconds=0.4")(sound(np.eye(1, 16000)[0]), "")
    assert decibels(echoed[1:801], echoed[3201:4001]) == pytest.approx(30, abs=1)
    assert np.square(echoed[1:]).sum() == pytest.approx(echoed[0] ** 2, rel=0.01)


def test_a_recorded_room_is_a_convolution_with_no_delay(tmp_path):
    response = np.zeros((200, 2))
    response[50, 0], response[150, 0], response[9, 1] = 0.5, 0.25, 0.9
    path, clean = write_audio(tmp_path / "room.wav", response, 16000), speak("abc", 16000)
    expected = clean + 0.5 * np.r_[np.zeros(100), clean[:-100]]
    echoed = under("condition=room", f"condition.path={path}")(sound(clean), "")
    np.testing.assert_allclose(echoed, expected * clean.std() / expected.std(), atol=1e-5)


@pytest.mark.parametrize(("hertz", "gain"), [(100, 0), (300, 1), (1000, 1), (3400, 1), (4000, 0)])
def test_the_telephone_keeps_its_band(hertz, gain):
    tone = np.sin(2 * np.pi * hertz * np.arange(32000) / 16000)
    heard = under("condition=telephone")(sound(tone), "")
    np.testing.assert_allclose(heard[8000:-8000], gain * tone[8000:-8000], atol=0.01)


@pytest.mark.parametrize("name", ["noise", "room"])
def test_a_silent_file_is_refused(name, tmp_path):
    path = write_audio(tmp_path / "nothing.wav", np.zeros(900))
    with pytest.raises(UserError, match=r"nothing\.wav is silent"):
        under(f"condition={name}", f"condition.path={path}")(sound(speak("a")), "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("condition=rain", "choose from clean, noise, room, telephone"),
        ("condition.snr=3", "condition=clean has no setting condition.snr"),
        ("condition=noise condition.snr=loud", "condition.snr=loud should be a valid number"),
        ("condition=room condition.path=x condition.seconds=1", "for a generated room"),
    ],
)
def test_a_mistake_is_named(words, message):
    with pytest.raises(UserError, match=message):
        under(*words.split())
