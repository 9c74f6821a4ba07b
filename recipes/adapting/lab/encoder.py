from torch import Tensor
from transformers import AutoFeatureExtractor, AutoModel


class Encoder:
    def __init__(self, model: str, layer: int, sample_rate: int) -> None:
        self.scale = AutoFeatureExtractor.from_pretrained(model)
        self.network = AutoModel.from_pretrained(model, num_hidden_layers=layer).eval()
        self.rate = sample_rate

    def __call__(self, samples: Tensor) -> Tensor:
        inputs = self.scale(samples.numpy(), sampling_rate=self.rate, return_tensors="pt")
        return self.network(**inputs).last_hidden_state[0]
