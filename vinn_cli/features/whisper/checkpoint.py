"""A Whisper encoder's sizes and weights, and the digest that ties a run to them."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import safetensors
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch import Tensor

from vinn_cli.config.base import Count
from vinn_cli.config.features import WhisperConfig
from vinn_cli.features.whisper.hub import CONFIG, WEIGHTS, file_of
from vinn_cli.utils.errors import UserError, first_line

POSITIONS = 1500  # frames: 30 seconds


class Sizes(BaseModel):
    """The encoder's sizes, as read from config.json."""

    model_config = ConfigDict(frozen=True)

    model_type: Literal["whisper"]
    activation_function: Literal["gelu"] = "gelu"
    width: Count = Field(alias="d_model")
    inner_width: Count = Field(alias="encoder_ffn_dim")
    layers: Annotated[Count, Field(le=256)] = Field(alias="encoder_layers")
    heads: Count = Field(alias="encoder_attention_heads")
    bins: Count = Field(alias="num_mel_bins")

    def shapes(self, layers: int) -> dict[str, list[int]]:
        """Return the shapes of the weights of the first `layers` layers, by their stored names."""
        width, inner = self.width, self.inner_width
        with_biases = {"conv1": [width, self.bins, 3], "conv2": [width, width, 3]}
        shapes = {"embed_positions.weight": [POSITIONS, width]}
        for layer in range(layers):
            shapes[f"layers.{layer}.self_attn.k_proj.weight"] = [width, width]
            with_biases |= {
                f"layers.{layer}.self_attn_layer_norm": [width],
                f"layers.{layer}.self_attn.q_proj": [width, width],
                f"layers.{layer}.self_attn.v_proj": [width, width],
                f"layers.{layer}.self_attn.out_proj": [width, width],
                f"layers.{layer}.final_layer_norm": [width],
                f"layers.{layer}.fc1": [inner, width],
                f"layers.{layer}.fc2": [width, inner],
            }
        for name, shape in with_biases.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    sizes: Sizes
    digest: str


def checkpoint_of(settings: WhisperConfig) -> Checkpoint:
    sizes = _read_sizes(file_of(settings.model, CONFIG))
    path = file_of(settings.model, WEIGHTS)
    digest = _digest(path, sizes, path.stat().st_mtime_ns)
    if settings.digest not in (None, digest):
        raise UserError(
            f"this model was trained on other weights than {settings.model} now holds (digest "
            f"{settings.digest}, not {digest}): give its own encoder as features.model=DIR"
        )
    return Checkpoint(path, sizes, digest)


def pinned(settings: WhisperConfig) -> WhisperConfig:
    """Return the settings with the weights' digest filled in, and the layer as a number."""
    checkpoint = checkpoint_of(settings)
    depth = checkpoint.sizes.layers
    layer = depth if settings.layer == "last" else settings.layer
    if layer > depth:
        raise UserError(f"features.layer={layer}, but {settings.model} has {depth} layers")
    return settings.model_copy(update={"layer": layer, "digest": checkpoint.digest})


def read_weights(path: Path, sizes: Sizes, layers: int) -> Iterator[tuple[str, Tensor]]:
    """Yield the encoder's weights in float32, one at a time. The decoder's are never read."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = set(file.keys())
            prefix = "model.encoder." if "model.encoder.conv1.weight" in stored else "encoder."
            for name, shape in sorted(sizes.shapes(layers).items()):
                if (
                    prefix + name not in stored
                    or file.get_slice(prefix + name).get_shape() != shape
                ):
                    raise UserError(
                        f"{path} lacks the {name} of shape {shape} that {CONFIG} implies"
                    )
                yield name, file.get_tensor(prefix + name).float()
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({first_line(error)}): delete or replace it") from None


def _read_sizes(path: Path) -> Sizes:
    try:
        sizes = Sizes.model_validate_json(path.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]
        reason = " ".join([*map(str, problem["loc"]), problem["msg"]])
        raise UserError(f"{path} does not describe a Whisper ({reason})") from None
    if sizes.width % sizes.heads:
        raise UserError(f"{path} does not describe a Whisper (its heads do not divide its width)")
    return sizes


@functools.cache
def _digest(path: Path, sizes: Sizes, modified: int) -> str:
    """Return a digest of the weights' values.

    It ignores the file's layout, so a copy without the decoder, or with the same values in float16,
    has the same digest.
    """
    digest = hashlib.sha256(str(sizes.heads).encode())
    for _, values in read_weights(path, sizes, sizes.layers):
        digest.update(values.numpy().data)
    return digest.hexdigest()[:32]
