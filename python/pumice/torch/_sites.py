"""Pickles from Pumice 0.1.0 name these here."""

from pumice._engine.sites import Origin, Window, make_sites

__all__ = ["Origin", "Window", "make_sites"]
