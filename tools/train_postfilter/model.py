"""The network of rtsep/postfilter/network.py, in PyTorch. Arrays are (channel, hop, band, stream)."""

import torch
from torch import Tensor, nn

from rtsep.postfilter.features import BANDS, FEATURES
from rtsep.postfilter.gains import CAREFUL, CLEAN
from rtsep.postfilter.network import GATHERED, LOCAL, SHARED, WIDE, Weights
from tools.train_postfilter.recurrence import Recurrence

STATE = WIDE + LOCAL * BANDS  # of both units, for each stream
TRANSPOSED = "gather", "wide_input", "wide_state", "spread"  # in `Weights`


def _layer(outputs: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) / (2 * inputs) ** 0.5)


def _biased(weights: Tensor, inputs: Tensor) -> Tensor:
    return torch.addmm(weights[:, -1:], weights[:, :-1], inputs)


class Model(nn.Module):
    def __init__(self, results: int, directions: int) -> None:
        """One of so many `directions`, whose results are added up."""
        super().__init__()
        self.place, self.encode = nn.Parameter(torch.zeros(LOCAL, BANDS)), _layer(LOCAL, 3 * FEATURES)
        self.squeeze, self.gather = _layer(SHARED, LOCAL), _layer(GATHERED, SHARED * BANDS + 1)
        self.wide_input, self.wide_state = _layer(3 * WIDE, GATHERED + 1), _layer(3 * WIDE, WIDE + 1)
        self.spread = _layer(SHARED * BANDS, WIDE + 1)
        self.narrow_input, self.narrow_state = _layer(3 * LOCAL, LOCAL + SHARED + 1), _layer(3 * LOCAL, LOCAL + 1)
        self.decode = _layer(results, 2 * LOCAL + SHARED + 1)
        with torch.no_grad():  # start from the filters' own output, and with memories of up to a second
            self.decode *= 0.3
            self.decode[[CAREFUL, CAREFUL + 1, CLEAN, CLEAN + 1], LOCAL + SHARED] = (
                torch.tensor([1, -1] * 2) / directions
            )
            self.wide_state[WIDE : 2 * WIDE, -1] = torch.linspace(0, 5, WIDE)
            self.narrow_state[LOCAL : 2 * LOCAL, -1] = torch.linspace(-1, 4, LOCAL)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The results, and the next (STATE, stream)."""
        _, hops, _, streams = features.shape
        padded = torch.cat([features[:, :, :1], features, features[:, :, -1:]], 2)
        around = torch.cat([padded[:, :, :-2], features, padded[:, :, 2:]]).flatten(1)
        place = self.place.repeat_interleave(streams, 1)[:, None]
        local = torch.relu((self.encode @ around).view(LOCAL, hops, -1) + place).flatten(1)
        squeezed = (self.squeeze @ local).view(SHARED, hops, BANDS, streams).transpose(1, 2).reshape(SHARED * BANDS, -1)
        fresh = _biased(self.wide_input, torch.relu(_biased(self.gather, squeezed)))
        wide = Recurrence.apply(fresh.view(-1, hops, streams), self.wide_state, state[:WIDE])
        shared = _biased(self.spread, wide.flatten(1)).view(SHARED, BANDS, hops, streams).transpose(1, 2).flatten(1)
        both = torch.cat([local, shared, torch.ones_like(local[:1])])
        fresh = (self.narrow_input @ both).view(3 * LOCAL, hops, -1)
        narrow = Recurrence.apply(fresh, self.narrow_state, state[WIDE:].reshape(LOCAL, -1))
        results = torch.addmm(self.decode[:, : len(both)] @ both, self.decode[:, len(both) :], narrow.flatten(1))
        last = torch.cat([wide[:, -1], narrow[:, -1].reshape(-1, streams)])
        return results.view(-1, hops, BANDS, streams), last.detach()

    def take(self, weights: Weights) -> None:
        layers = weights._asdict()
        self.load_state_dict(
            {name: torch.tensor(each.T if name in TRANSPOSED else each) for name, each in layers.items()}
        )

    def exported(self) -> Weights:
        layers = {name: layer.detach().numpy() for name, layer in self.named_parameters()}
        layers |= {name: layers[name].T for name in TRANSPOSED}
        return Weights(**layers)
