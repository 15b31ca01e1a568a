"""Each command is read by the node as the gateway wrote it."""

import pytest

from bide_node.codec import WireError
from bide_node.duty import COMMANDS, Serve
from bide_node.gateway_side import append_command, encode_plan
from bide_node.plan import Plan, decode_plan

PLAN = encode_plan(Plan([]))


@pytest.mark.parametrize("kind", COMMANDS)
def test_every_field_arrives(kind):
    sent = kind()
    values = {name: highest - at for at, (name, _, highest) in enumerate(kind.FIELDS)}
    vars(sent).update(values, bounds={2: 0, 0: 77})
    duty_id, encoded = append_command(PLAN, sent)
    received = decode_plan(encoded, 3).duty
    assert (type(received), received.duty_id, received.bounds) == (kind, duty_id, sent.bounds)
    assert {name: getattr(received, name) for name in values} == values


def test_a_command_that_the_node_does_not_know_is_refused():
    command = Serve()
    command.ID = len(COMMANDS)
    with pytest.raises(WireError, match="out of bounds"):
        decode_plan(append_command(PLAN, command)[1], 1)
