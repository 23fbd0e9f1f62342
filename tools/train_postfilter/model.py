"""The network of rtsep/postfilter/network.py, in PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from rtsep.postfilter.features import BANDS, FEATURES
from rtsep.postfilter.network import GATHERED, LOCAL, RESULTS, SHARED, WIDE, Weights

State = tuple[Tensor | None, Tensor | None]  # of the wide unit and of the narrow one


class Model(nn.Module):
    def __init__(self, directions: int = 1) -> None:
        """One of so many, whose results are added up."""
        super().__init__()
        self.encode, self.place = nn.Linear(3 * FEATURES, LOCAL, bias=False), nn.Parameter(torch.zeros(BANDS, LOCAL))
        self.squeeze, self.gather = nn.Linear(LOCAL, SHARED, bias=False), nn.Linear(SHARED * BANDS, GATHERED)
        self.wide, self.spread = nn.GRU(GATHERED, WIDE), nn.Linear(WIDE, SHARED * BANDS)
        self.narrow, self.decode = nn.GRU(LOCAL + SHARED, LOCAL), nn.Linear(2 * LOCAL + SHARED, RESULTS)
        with torch.no_grad():
            self.decode.bias[:] = (
                torch.tensor([1, -1, 1, -1, 1.5, -1.5, 0, -2]) / directions
            )  # start from the filters' own output
            self.wide.bias_hh_l0[WIDE : 2 * WIDE] = torch.linspace(0, 5, WIDE)  # and with memories up to a second

    def forward(self, features: Tensor, state: State = (None, None)) -> tuple[Tensor, State]:
        """(hop, stream, band, feature) to (hop, stream, band, result)."""
        hops, streams = features.shape[:2]
        padded = torch.cat([features[:, :, :1], features, features[:, :, -1:]], 2)
        local = torch.relu(self.encode(torch.cat([padded[:, :, :-2], features, padded[:, :, 2:]], -1)) + self.place)
        wide, wide_state = self.wide(torch.relu(self.gather(self.squeeze(local).mT.flatten(2))), state[0])
        both = torch.cat([local, self.spread(wide).view(hops, streams, SHARED, BANDS).mT], -1)
        narrow, narrow_state = self.narrow(both.flatten(1, 2), state[1])
        results = self.decode(torch.cat([both, narrow.view(hops, streams, BANDS, LOCAL)], -1))
        return results, (wide_state.detach(), narrow_state.detach())

    @torch.no_grad()
    def exported(self) -> Weights:
        def biased(weight: Tensor, bias: Tensor, at: int | None = None) -> np.ndarray:
            return np.insert(weight.numpy(), weight.shape[1] if at is None else at, bias.numpy(), axis=1)

        wide, narrow = self.wide, self.narrow
        weights = Weights(
            place=self.place.T.repeat(1, 2).numpy(),
            encode=self.encode.weight.numpy(),
            squeeze=self.squeeze.weight.numpy(),
            gather=biased(self.gather.weight, self.gather.bias).T,
            wide_input=biased(wide.weight_ih_l0, wide.bias_ih_l0).T,
            wide_state=biased(wide.weight_hh_l0, wide.bias_hh_l0).T,
            spread=biased(self.spread.weight, self.spread.bias).T,
            narrow_input=biased(narrow.weight_ih_l0, narrow.bias_ih_l0),
            narrow_state=biased(narrow.weight_hh_l0, narrow.bias_hh_l0),
            decode=biased(self.decode.weight, self.decode.bias, LOCAL + SHARED),
        )
        return Weights(*(np.array(layer, order="C") for layer in weights))
