"""What people put on the land besides buildings: vehicles, fences, masts and bridges."""

from itertools import product

from pumice._training.dice import Dice
from pumice._training.scenes.points import Kind
from pumice._training.scenes.shapes import Box, Solid
from pumice._training.scenes.terrain import DEEPEST_DITCH, Crossing, Terrain


class Furniture:
    """Each method adds to `solids`."""

    def __init__(self, terrain: Terrain, dice: Dice, solids: list[Solid]) -> None:
        self._terrain, self._dice, self._solids = terrain, dice, solids

    def street(self, block: Box, width: float, traffic: float) -> None:
        """What stands along two of the block's sides."""
        dice = self._dice
        for frame in (block, block.crosswise()):
            kerb = frame.width / 2 + min(width / 4, 3)
            for _ in range(int(traffic * dice.uniform(0, frame.length / 5))):
                self.vehicle(frame.part(dice.around(frame.length / 2), kerb, 1, 1))
            pole = frame.part(dice.around(frame.length / 2), kerb - 1, 0.25, 0.25)
            ground, height = self._terrain.height(pole.x, pole.y), dice.uniform(3, 12)
            self._solids.append(Solid(pole, ground, ground + height, Kind.CLUTTER))
            if dice.chance(0.15):
                wire = pole._replace(length=frame.length, width=dice.uniform(0.03, 0.15))
                top = ground + height + 3
                self._solids.append(Solid(wire, top - 0.05, top, Kind.CLUTTER))

    def bridge(self, crossing: Crossing) -> None:
        """A slab that covers a ditch, level with its banks, is part of the ground."""
        deck, z, depth = crossing
        if depth > DEEPEST_DITCH:
            self._solids.append(Solid(deck, z - 0.8, z + 0.2, Kind.BRIDGE))
            return
        corners = product((-deck.length / 2, deck.length / 2), (-deck.width / 2, deck.width / 2))
        banks = (self._terrain.height(*deck.part(*corner, 0, 0)[:2]) for corner in corners)
        if all(abs(bank - z) < 0.5 for bank in banks):
            slab = deck._replace(length=deck.length * self._dice.uniform(0.6, 1))
            self._solids.append(Solid(slab, z - 0.2, z + 0.05, Kind.GROUND))

    def train(self, track: Box) -> None:
        dice = self._dice
        length, height = dice.uniform(12, 26), dice.uniform(2.5, 4.2)
        start = dice.uniform(-track.length / 2, 0)
        for i in range(dice.integer(1, max(int(track.length / 2 / length), 1))):
            wagon = track.part(start + (i + 0.5) * length, 0, length - 1, 2.9)
            top = self._terrain.height(wagon.x, wagon.y) + height
            self._solids.append(
                Solid(wagon, top - height, top, Kind.CLUTTER, top - 0.5, (0, 0, 0.6, 0.6))
            )

    def overhead(self, foot: Box) -> None:
        """A lattice mast that holds a crane's jib, or the cables of a power line."""
        dice = self._dice
        ground = self._terrain.height(foot.x, foot.y)
        top, side = ground + dice.scale(6, 45), dice.scale(0.6, 3)
        bar, length = dice.scale(0.04, 0.3), dice.scale(15, 120)
        for along, across in product((-side / 2, side / 2), repeat=2):
            leg = foot.part(along, across, bar, bar)
            self._solids.append(Solid(leg, ground, top, Kind.CLUTTER))
        bracing = foot.part(0, 0, side, side)
        self._solids.append(Solid(bracing, ground, top, Kind.CLUTTER, glazing=dice.uniform(0.3, 1)))
        gap, offset = dice.scale(0.15, 4), dice.around(length / 2)
        for strand in range(dice.integer(1, 5)):
            line = foot.part(offset, (strand - 1) * gap, length, bar)
            height = top + dice.around(gap)
            self._solids.append(Solid(line, height - bar, height, Kind.CLUTTER))

    def vehicle(self, place: Box) -> None:
        dice = self._dice
        if not self._terrain.is_free(place):
            return
        ground = self._terrain.height(place.x, place.y)
        length, width, height = dice.pick(
            {(4.3, 1.8, 1.5): 12, (5.5, 2.0, 2.3): 2, (dice.uniform(7, 14), 2.5, 3.3): 0.5}
        )
        box = place._replace(length=length * dice.uniform(0.85, 1.1), width=width)
        top, pitches = ground + height * dice.uniform(0.9, 1.1), (0.45, 0.8, 2.0, 2.0)
        echo = dice.uniform(0.5, 1.3)
        self._solids.append(Solid(box, ground, top, Kind.CLUTTER, top - 0.8, pitches, 0.04, echo))

    def thing(self, box: Box) -> None:
        """A bin, a table, a pile of wood or the like."""
        if self._terrain.is_free(box):
            ground = self._terrain.height(box.x, box.y)
            top = ground + self._dice.uniform(0.4, 1.6)
            self._solids.append(Solid(box, ground - 0.5, top, Kind.CLUTTER, roughness=0.06))

    def boundary(self, lot: Box) -> None:
        """A clipped hedge, a wall or a fence along two sides, in lengths that follow the ground."""
        dice = self._dice
        for frame in (lot, lot.crosswise()):
            kind, width, height, roughness = Kind.CLUTTER, dice.scale(0.05, 0.4), 2.0, 0.02
            if dice.chance(0.6):
                kind, width, height = Kind.VEGETATION, dice.scale(0.6, 2.5), 3.2
                roughness = dice.uniform(0.07, 0.3)
            height *= dice.uniform(0.35, 1)
            count = int(frame.length / 7) + 1
            for i in range(count):
                along = ((i + 0.5) / count - 0.5) * frame.length
                box = frame.part(along, frame.width / 2, frame.length / count, width)
                if self._terrain.is_free(box):
                    ground = self._terrain.height(box.x, box.y)
                    piece = Solid(box, ground - 2, ground + height, kind, roughness=roughness)
                    self._solids.append(piece)
