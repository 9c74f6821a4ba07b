"""Reading stored frames.

The archives in stored/kaldi were written by kaldi-native-io 1.23, which is Kaldi's own code, and
expected.npz holds what it reads for each line of their feats.scp.
"""

import pickle
import re
import struct
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.audio.source import ArchiveEntry, Source, Span
from vinn_cli.config.defaults import shipped
from vinn_cli.config.features import PrecomputedConfig
from vinn_cli.data.corpora.kaldi_scp import file_and_entry
from vinn_cli.features.precomputed.reading import MOST_FRAMES, BadFrames, FrameReader
from vinn_cli.utils.errors import UserError

KALDI = Path(__file__).with_name("stored") / "kaldi"
SCRIPT = dict(line.split() for line in (KALDI / "feats.scp").read_text().splitlines())
FRAMES = np.arange(300, dtype=np.float32).reshape(100, 3) % 251


def read(source, width=3):
    values = {k: v for k, v in shipped("features/precomputed").items() if k != "brings"}
    return FrameReader(PrecomputedConfig(**values | {"width": width}))(source)


def saved(array, name="a.npy"):
    np.save(name, array)
    return Source(Path(name))


def in_archive(text):
    file, entry = file_and_entry(text)
    return Source(KALDI / file, entry=entry)


@pytest.mark.parametrize("name", SCRIPT)
def test_each_form_of_matrix_is_read_as_kaldi_reads_it(name):
    with np.load(KALDI / "expected.npz") as matrices:
        expected = matrices[name]
    frames = read(source := in_archive(SCRIPT[name]), width=expected.shape[1])
    np.testing.assert_allclose(frames.values, expected, rtol=0, atol=4e-6)
    assert frames.is_lossless == SCRIPT[name].startswith(("float", "double", "single"))
    assert str(source) == str(KALDI / SCRIPT[name])


@pytest.mark.parametrize(
    "stored",
    [FRAMES.astype(kind) for kind in (">f4", "f8", "f2", "u1", "i8")] + [np.asfortranarray(FRAMES)],
)
def test_the_same_numbers_in_any_type_or_order_are_the_same_frames(stored):
    frames = read(saved(stored))
    assert frames.values.dtype == np.float32 and frames.values.tolist() == FRAMES.tolist()
    assert frames.digest == read(saved(FRAMES, "b.npy")).digest


def test_a_part_knows_its_place_and_its_matrix():
    whole = read(source := saved(FRAMES))
    part = read(source._replace(span=Span(0.29, 0.57)))
    assert part.values.tolist() == FRAMES[29:57].tolist() and part.first_row == 29
    assert part.matrix_digest == whole.digest != part.digest
    assert len(read(source._replace(span=Span(0.9, 1.02))).values) == 10


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((9, 4)), "9 frames have a width of 4, and features.width is 3"),
        (FRAMES.T, "a frame must be a row"),
        (np.where(FRAMES == 200, np.nan, FRAMES), "not finite in float32, first in row 66"),
        (np.full((2, 3), 1e300), "not finite in float32, first in row 0"),
        (np.zeros(30), "expected [frames, width], and not ndarray of shape [30]"),
        (np.zeros((1, 9, 3)), "of shape [1, 9, 3]"),
        (np.zeros((0, 3)), "no frames"),
        (np.zeros((9, 3), complex), "must be real numbers"),
        (np.zeros((MOST_FRAMES + 1, 3), "u1"), "too long: 20,001 frames"),
    ],
)
def test_an_unusable_array_is_named_with_its_fault(array, message):
    with pytest.raises(BadFrames, match=rf"^a\.npy: .*{re.escape(message)}"):
        read(saved(array))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float.ark:9", "float.ark:9: no Kaldi matrix starts there"),
        ("float.ark:99999", "the file ends after 1,006 bytes"),
        ("float.ark:8[0:43]", "only 40 rows"),
        ("float.ark:8[40:41]", "only 40 rows"),
        ("float.ark:8[:,1:3]", "only 3 columns"),
        ("float.ark:8[5:4]", "should be FIRST:LAST"),
        ("float.ark:8[0:1,0:1,0:1]", "should be FIRST:LAST"),
        ("copy-feats ark:float.ark - |", "a command, which is never run"),
        ("copy-feats ark:float.ark - |[0:5]", "a command, which is never run"),
    ],
)
def test_a_bad_line_of_feats_scp_is_explained(text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(in_archive(text))


class MakesAFolder:
    def __reduce__(self):
        return Path("unpickled").mkdir, ()


def test_nothing_is_unpickled():
    saved(np.full((2, 3), MakesAFolder()), "objects.npy")
    Path("pickle.npy").write_bytes(pickle.dumps(MakesAFolder()))
    for name in ("objects.npy", "pickle.npy"):
        with pytest.raises(BadFrames, match=rf"{name}: not a.* \.npy file"):
            read(Source(Path(name)))
    assert not Path("unpickled").exists()


def test_a_header_that_claims_gigabytes_takes_no_memory():
    with Path("a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    Path("plain").write_bytes(b"\0BFM " + struct.pack("<bibi", 4, 10**9, 4, 3))
    Path("compressed").write_bytes(b"\0BCM " + struct.pack("<ffii", 0, 1, 10**9, 3) + bytes(99))
    tracemalloc.start()
    try:
        for name in ("a.npy", "plain", "compressed"):
            with pytest.raises(BadFrames, match=r"not a whole|cut short"):
                read(Source(Path(name)))
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["npy", "float-a", "text-a", "cm-a", "cm3-a"])
@given(place=st.integers(0, 70), byte=st.integers(0, 255), length=st.none() | st.integers(0, 200))
def test_a_damaged_file_gives_finite_frames_or_a_message(name, place, byte, length):
    source = saved(FRAMES) if name == "npy" else in_archive(SCRIPT[name])
    content = bytearray(source.path.read_bytes())
    content[place] = byte
    Path("damaged").write_bytes(content[:length])
    with suppress(BadFrames):
        values = read(Source(Path("damaged"), entry=source.entry or ArchiveEntry())).values
        assert values.shape[1] == 3 and np.isfinite(values).all()
