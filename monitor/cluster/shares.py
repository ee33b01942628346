"""Which node should run which shard. Every node works this out alike, from the same roster."""

from collections.abc import Mapping, Sequence


def share_out(owners: Mapping[int, str | None], takers: Sequence[str]) -> dict[int, str]:
    """Spreads the shards evenly over the `takers`, and moves as few as it can.

    `owners` has None for a shard that is free. One with an owner that is no taker is left out.
    """
    shares = {node: [n for n, owner in owners.items() if owner == node] for node in takers}
    if not shares:
        return {}
    for number in (number for number, owner in owners.items() if owner is None):
        min(shares.values(), key=len).append(number)
    while (
        len(most := max(shares.values(), key=len)) > len(least := min(shares.values(), key=len)) + 1
    ):
        least.append(most.pop())
    return {number: node for node, numbers in shares.items() for number in numbers}
