"""Draw an alignment over its spectrogram, for docs/recogniser/phonetics.md.

Usage: python -m recipes.alignment.picture TEST_CLEAN_DIR
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import vinn_cli
from vinn_cli.alignment.aligner import Alignment
from vinn_cli.audio.reading import read_audio
from vinn_cli.data.corpora.test_clean import read_test_clean
from vinn_cli.phones.ipa import OF_ARPABET
from vinn_cli.reporting.figures.style import COLOURS, Gallery

UTTERANCE = "1089-134686-0003"
WINDOW = np.pad(np.hanning(112), 200)  # of 7 ms, which shows formants and not harmonics


def main(root: str) -> None:
    (utterance,) = (one for one in read_test_clean(Path(root)).utterances if one.id == UTTERANCE)
    alignment = vinn_cli.load("english").align(utterance.path, words=utterance.words)
    assert isinstance(alignment, Alignment)
    samples, rate, _ = read_audio(utterance.source)
    with Gallery(Path("results/alignment"), "png", source="picture", force=True) as gallery:
        figure = Figure((6, 2.4), layout="constrained")
        sound, tiers = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        sound.specgram(
            samples, NFFT=512, Fs=rate, noverlap=496, window=WINDOW, cmap="Greys", vmin=-115
        )
        for phone, start, end, *_ in alignment.phones:
            sound.vlines([start, end], 0, rate / 2, color=COLOURS[1], linewidth=0.5)
            tiers.vlines([start, end], 1, 2, color=COLOURS[1], linewidth=0.5)
            tiers.text((start + end) / 2, 1.5, OF_ARPABET[phone], ha="center", va="center")
        for word, start, end, *_ in alignment.words:
            tiers.vlines([start, end], 0, 1, color=COLOURS[0], linewidth=0.5)
            tiers.text((start + end) / 2, 0.5, word.lower(), ha="center", va="center")
        sound.set(ylabel="Hz", ylim=(0, 6000))
        tiers.set(xlabel="Seconds", ylim=(0, 2), yticks=[0.5, 1.5], yticklabels=["words", "phones"])
        gallery.save("picture", "", figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
