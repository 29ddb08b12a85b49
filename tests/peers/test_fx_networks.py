"""`subgraft.fx` against torch's partitioner, on exported networks."""

import pytest
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner as Theirs

from subgraft.fx import CapabilityBasedPartitioner as Ours
from tests.support.fx_models import export
from tests.support.fx_support import all_but, assert_alike, clone


@pytest.fixture(scope="module", params=["llama", "bert", "vit", "resnet", "mobilenet_v2"])
def exported(request):
    return export(request.param)


@pytest.mark.parametrize(
    "options", [{}, {"allows_single_node_partition": True}, {"skip_horizontal_fusion": True}]
)
@pytest.mark.parametrize("refused", [("attention", "pool", "add"), ("norm", "rsqrt"), ("linear", "conv")])
def test_networks(exported, refused, options):
    (module, inputs), support = exported, all_but(*refused)
    ours, theirs = (kind(clone(module), support, **options) for kind in (Ours, Theirs))
    partitions = ours.propose_partitions()
    assert len(partitions) <= len(theirs.propose_partitions())
    fused = ours.fuse_partitions(partitions)
    fused.graph.lint()
    assert sum(node.op == "call_module" for node in fused.graph.nodes) == len(partitions)
    assert_alike(fused, module, *inputs)
