"""Stands in for cumm, whose arrays spconv's CPU voxelizers take."""
