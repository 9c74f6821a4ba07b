"""Checks that the sections of the settings are compatible with each other."""

from vinn_cli.config.augment import SpeechAugmentConfig
from vinn_cli.config.data import TextCorpusConfig
from vinn_cli.config.settings import Settings
from vinn_cli.utils.errors import UserError


def check_pairing(posterior: object, prior: str | None, prior_adapts: bool) -> None:
    if posterior == "spike_slab" and prior != "spike_slab":
        raise UserError(
            "the spike-and-slab posterior is defined through its prior, so the two go together: "
            "add prior=spike_slab"
        )
    if prior == "spike_slab" and posterior != "spike_slab":
        raise UserError(
            "under a spike only its own posterior has a finite cost, so the two go together: "
            "add posterior=spike_slab"
        )
    if (posterior, prior) == ("dropout", "laplace") and prior_adapts:
        raise UserError("a Laplace prior cannot adapt to dropout: set prior.mean and prior.b")


def check_parts(settings: Settings) -> None:
    posterior, prior = settings.posterior.name, settings.prior.name
    check_pairing(posterior, prior, prior_adapts=None in settings.prior.options().values())
    if prior == "previous" and settings.posterior.options().get("blocks"):
        raise UserError("prior=previous is a prior over every weight: leave out posterior.blocks")
    if (posterior == "ivon") != (settings.optimizer.name == "ivon"):
        raise UserError("posterior=ivon and optimizer=ivon can only be used together")
    if posterior == "ivon" and (prior != "gauss" or settings.trainer.complexity_weight == 0):
        raise UserError("posterior=ivon needs prior=gauss and a complexity weight above 0")
    features, augment = settings.features, settings.augment
    data = settings.data
    if isinstance(data, TextCorpusConfig) and data.lexicon and data.units != "phones":
        raise UserError(f"data.units={data.units} has no use for data.lexicon: give one of them")
    features.check()
    needs_axis = isinstance(augment, SpeechAugmentConfig) and (
        augment.warp or augment.frequency_masks
    )
    if needs_axis and not features.has_frequency_axis:
        raise UserError(
            f"features={features.name} has no frequency axis to warp or mask: "
            "add augment.warp=0 augment.frequency_masks=0"
        )
