"""Products and factorisations."""

from . import grouped_products, lu, matrices, products, spectral, systems, triangular
