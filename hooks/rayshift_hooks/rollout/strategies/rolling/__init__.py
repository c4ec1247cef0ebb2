"""rollout.strategy=rolling: capacity moves from live to the candidate in steps, while both serve.

`strategy` begins a roll and walks it back, `roll` makes its moves, and `member` grows or shrinks one generation.
`trial` starts what is at zero before the candidate gets traffic.
"""

from rayshift_hooks.rollout.strategies.rolling.strategy import Rolling

__all__ = ["Rolling"]
