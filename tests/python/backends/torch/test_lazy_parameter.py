"""The allocation guard from inference to the explanation, on torch's lazy parameters."""

import torch

import pyhook


def total(weight):
    return None if torch.nn.parameter.is_lazy(weight) else weight.sum().item()


def test_entry_for_a_lazy_parameter_ends_when_the_data_arrives():
    def compiler(frame):
        lazy = torch.nn.parameter.is_lazy(frame.f_locals["weight"])
        return pyhook.Entry((lambda _: None) if lazy else total)

    fast, layer = pyhook.accelerate(total, backend=compiler), torch.nn.LazyLinear(2)
    assert [fast(layer.weight), fast(layer.weight)] == [None, None]
    assert pyhook.stats(fast).hits == 1, pyhook.explain(fast)
    layer(torch.ones(1, 3))
    assert fast(layer.weight) == layer.weight.sum().item()
    assert pyhook.stats(fast).misses == 2
    assert "weight holds data" in pyhook.explain(fast).details
