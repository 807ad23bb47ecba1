"""Random draws."""

from . import distributions, random
