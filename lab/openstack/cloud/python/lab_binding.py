"""Binds Neutron's ports with no switch behind them. Nova boots no server on an unbound port."""

from neutron_lib.plugins.ml2 import api


class BindAnywhere(api.MechanismDriver):
    def initialize(self) -> None:
        pass

    def bind_port(self, context: api.PortContext) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
