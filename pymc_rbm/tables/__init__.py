"""Users' tables: reading them as unit states, and giving results back in their own labels."""

from pymc_rbm.tables.columns import Columns
from pymc_rbm.tables.reading import read_table
from pymc_rbm.tables.table import Table

__all__ = ["Columns", "Table", "read_table"]
