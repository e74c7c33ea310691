"""The accounting logs of OpenPBS, PBS Professional and Torque. The mapping of states is at the top of `jobs`."""

from __future__ import annotations

import os

from .. import SINCE, Collector, Option, Watcher
from . import files

_ONE_POOL = Option("one-pool", "Treat the machine as one pool of this name; the queue becomes an attribute.", "NAME")

COLLECTOR = Collector(
    name="pbs",
    summary="PBS and Torque accounting logs",
    help="Name the folder server_priv/accounting, or its files. Import older days before newer ones, or all at once.",
    read=files.read,
    recognise=files.recognise,
    cannot_show=(
        "when a hold began (the whole wait before its release counts as blocked)",
        "that a waiting job was held or released, until it starts",
        "the subjobs of a PBS array, until they start",
        "prologues, priorities and nodes; give a queue's size with --slots",
    ),
    options=[_ONE_POOL],
    together=True,
    folders=True,
    watch=Watcher(
        poll=files.poll,
        summary="The accounting logs of PBS or Torque, as they grow",
        help="The first start reads the files of the last 7 days, or those written after --since.",
        options=[
            Option("folder", "server_priv/accounting", positional=True, required=True, parse=os.path.abspath),
            SINCE,
            _ONE_POOL,
        ],
        target=lambda context: str(context.options["folder"]),
    ),
)
