"""What scenarios wait for and assert about a simulation's generations."""


def assert_only(sim, image):
    """Once all has settled, one generation is left, and every Service leads to it."""
    sim.settle()
    assert sim.serving() == {image}
    assert sim.roles == {sim.live: "live"}
    assert sim.generations == {sim.selected("serve")} == {sim.selected("head")} == {sim.live}
    assert not any(node.shedding for node in sim.ray.nodes.of(sim.live))


def await_candidate(sim):
    sim.run_until(lambda: any(sim.ray.nodes.head(each.name) for each in sim.state.with_role("candidate")))
    return sim.state.with_role("candidate")[0].name
