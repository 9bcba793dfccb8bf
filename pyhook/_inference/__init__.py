"""Works out which guards a call needs: from its bytecode (`scan`), or by watching it (`record`)."""

from .inferred import Inferred
from .ledger import aliasing_nodes
from .scanning import scan
from .sources import Outside
from .watch import Watch, record

__all__ = ["Inferred", "Outside", "Watch", "aliasing_nodes", "record", "scan"]
