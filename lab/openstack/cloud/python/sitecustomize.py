"""Runs first in each service."""

import gc

from oslo_utils import netutils

# Otherwise oslo.utils finds its own address by aiming a socket at an outside one.
netutils.get_my_ipv4 = lambda: "127.0.0.1"
netutils.get_my_ipv6 = lambda: "::1"

# At the default of 700, collecting takes a tenth of the services' time.
gc.set_threshold(50_000)
