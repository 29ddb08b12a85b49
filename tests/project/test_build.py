"""Cargo's build of the workspace."""

from tests.support.command import artifacts


def test_a_second_build_compiles_nothing():
    _, second = (artifacts("--bin", "subgraft") for _ in range(2))
    assert not [artifact["target"]["name"] for artifact in second if not artifact["fresh"]]
