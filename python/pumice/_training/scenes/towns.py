"""Divides the land into blocks, and fills them with buildings and with what stands in streets."""

import math
from collections.abc import Callable, Iterator
from itertools import product

from pumice._training.dice import Dice
from pumice._training.scenes.buildings import Builder
from pumice._training.scenes.points import Kind
from pumice._training.scenes.shapes import Box, Solid
from pumice._training.scenes.terrain import Crossing, Terrain, add_platform, add_retaining_wall


def _divide(box: Box, dice: Dice, size: float, gap: float, radius: float) -> Iterator[Box]:
    """Rectangles of about `size` with `gap` between them, as far as they are within `radius`."""
    if math.hypot(box.x, box.y) > radius + math.hypot(box.length, box.width) / 2:
        return
    box = box.lengthwise()
    if box.length < size * dice.uniform(1, 1.7):
        yield box
        return
    first = (box.length - gap) * dice.uniform(0.35, 0.65)
    for side, length in ((-1, first), (1, box.length - gap - first)):
        half = box.part(side * (box.length - length) / 2, 0, length, box.width)
        yield from _divide(half, dice, size, gap, radius)


class Town:
    """Its streets follow x and y, but a block's buildings need not."""

    def __init__(self, terrain: Terrain, dice: Dice) -> None:
        self._terrain, self._dice = terrain, dice
        self._builder = Builder(terrain, dice)
        self.solids = self._builder.solids
        self._tidiness = dice.pick({0.0: 3, 0.15: 2, 0.8: 1})
        self._clutter = dice.uniform(0, 1)

    def build(self, character: str) -> None:
        """`character` is "country", "suburb", "city", "hill city" or "industry"."""
        dice, radius = self._dice, self._terrain.radius
        uses: list[Callable[[Box], None]] = [
            *(self._field, self._houses, self._rows, self._courtyard_block),
            *(self._old_town, self._towers, self._hall, self._car_park, self._precinct),
        ]
        usual, size = {
            "country": ((12, 3, 0.2, 0, 0.3, 0, 0.5, 0.1, 0), dice.uniform(30, 70)),
            "suburb": ((1, 8, 2, 0.2, 0.7, 0.5, 0.4, 0.3, 0.4), dice.uniform(35, 80)),
            "city": ((0.7, 0.5, 2, 4, 3, 2, 1, 0.7, 2), dice.uniform(35, 90)),
            "hill city": ((0.7, 0.5, 1, 2, 1.5, 1, 0.5, 0.5, 7), dice.uniform(50, 140)),
            "industry": ((1.5, 0.6, 0, 0.4, 0.3, 0.4, 7, 1.5, 0.3), dice.scale(60, 190)),
        }[character]
        weights = {use: w * dice.scale(0.3, 3) for use, w in zip(uses, usual, strict=True)}
        if character != "country":
            for _ in range(dice.pick({0: 3, 1: 2, 3: 2}) * (1 + int(radius / 120))):
                add_retaining_wall(self._terrain, dice)
        side = 2 * radius + 3 * size
        land = Box(dice.around(size), dice.around(size), side, side)
        street = dice.scale(5, 20)
        blocks = list(_divide(land, dice, size, street, 0.8 * radius))
        stepped = dice.uniform(0.1, 0.6) * dice.chance(0.8 if character == "hill city" else 0.35)
        for block in blocks if stepped else []:
            for yard in self._lots(block.grown(street / 3), dice.scale(14, 70)):
                if dice.chance(stepped):
                    add_platform(self._terrain, dice, yard.bounds())
        for block in blocks:
            if block.width > 10:
                dice.pick(weights)(block)
                self._street(block, street, 0.15 if character == "country" else 1)
        for crossing in self._terrain.crossings:
            if dice.chance(0.6):
                self._bridge(crossing)
        for _ in range(dice.pick({0: 4, 1: 1, 3: 1})):
            self._overhead(
                Box(dice.around(radius / 2), dice.around(radius / 2), 1, 1, dice.angle())
            )

    def _lots(self, block: Box, size: float, gap: float = 0) -> Iterator[Box]:
        for lot in _divide(block, self._dice, size, gap, self._terrain.radius):
            if self._is_free(lot):
                yield lot

    def _is_free(self, box: Box) -> bool:
        terrain = self._terrain
        is_inside = max(abs(box.x), abs(box.y)) < terrain.radius + box.length / 2
        return is_inside and not terrain.is_taken[terrain.index(box.x), terrain.index(box.y)]

    def _within(self, lot: Box, length: float, width: float) -> Box:
        dice = self._dice
        length, width = min(length, lot.length), min(width, lot.width)
        place = dice.around((lot.length - length) / 2), dice.around((lot.width - width) / 2)
        return lot.part(*place, length, width)._replace(yaw=lot.yaw + dice.around(self._tidiness))

    def _field(self, block: Box) -> None:
        dice = self._dice
        if dice.chance(0.4):
            self._boundary(block)
        if dice.chance(0.1):
            shed = self._within(block, dice.uniform(3, 12), dice.uniform(3, 7))
            self._builder.house(shed, dice.uniform(2.2, 4))

    def _houses(self, block: Box) -> None:
        dice = self._dice
        occupied, tallest = dice.uniform(0.4, 1.2), dice.uniform(3, 9)
        for lot in self._lots(block, dice.uniform(15, 32)):
            if lot.width < 7 or not dice.chance(occupied):
                continue
            box = self._within(lot.grown(-1), dice.uniform(7, 20), dice.uniform(5.5, 12))
            self._builder.house(box, dice.uniform(2.4, tallest), dice.integer(0, 3))
            if dice.chance(0.5):
                shed = self._within(lot, dice.uniform(2.5, 7), dice.uniform(2.2, 5))
                build = self._builder.canopy if dice.chance(0.3) else self._builder.house
                build(shed, dice.uniform(2, 3))
            if dice.chance(self._clutter):
                self._boundary(lot)
                self._vehicle(self._within(lot, 1, 1))
                self._thing(self._within(lot, dice.scale(0.5, 2.5), dice.scale(0.5, 2)))

    def _row(self, strip: Box, height: float, variety: float) -> None:
        """Houses that share their walls."""
        dice = self._dice
        count = max(int(strip.length / dice.scale(5, 40)), 1)
        front = strip.length / count
        for i in range(count):
            depth = strip.width * (1 + dice.around(variety / 2))
            box = strip.part((i + 0.5) * front - strip.length / 2, 0, front, depth)
            if self._is_free(box):
                eaves = max(height * (1 + dice.around(variety)), 2.5)
                self._builder.house(box, eaves, dice.pick({0: 2, 1: 1}))

    def _rows(self, block: Box) -> None:
        dice = self._dice
        depth, height = dice.uniform(7, 13), dice.uniform(3, 13)
        count = max(int(block.width / (depth + dice.uniform(6, 22))), 1)
        for i in range(count):
            across = ((i + 0.5) / count - 0.5) * block.width
            self._row(block.part(0, across, block.length, depth), height, dice.uniform(0, 0.25))

    def _courtyard_block(self, block: Box) -> None:
        dice = self._dice
        depth, height = min(dice.uniform(8, 17), block.width / 2), dice.uniform(7, 26)
        variety = dice.uniform(0, 0.35)
        for frame, inset in ((block, 0), (block.crosswise(), 2 * depth)):
            for side in (-0.5, 0.5):
                if frame.length > inset + 3 and dice.chance(0.9):
                    wing = frame.part(0, side * (frame.width - depth), frame.length - inset, depth)
                    self._row(wing, height, variety)
        if block.width > 2 * depth + 6:
            built = dice.uniform(0, 0.7)
            for lot in self._lots(block.grown(-depth), dice.uniform(7, 20)):
                if dice.chance(built):
                    self._builder.house(lot, dice.scale(2.5, height))

    def _old_town(self, block: Box) -> None:
        dice = self._dice
        height, built = dice.scale(3.5, 18), dice.uniform(0.55, 0.95)
        for lot in self._lots(block, dice.scale(8, 28), dice.pick({0.0: 2, 1.5: 1})):
            if lot.width > 3 and dice.chance(built):
                box = lot._replace(yaw=lot.yaw + dice.around(self._tidiness / 3))
                self._builder.house(box, max(height * dice.uniform(0.45, 1.4), 2.4))
        if dice.chance(0.25):
            side = dice.scale(5, 18)
            self._builder.steeple(self._within(block, side, side))

    def _precinct(self, block: Box) -> None:
        """Large buildings with terraces between them. A building may hide the side on which a
        terrace meets the hill."""
        dice = self._dice
        height, built = dice.scale(6, 22), dice.uniform(0.25, 0.6)
        lots = [(lot, dice.chance(built)) for lot in self._lots(block, dice.scale(18, 55))]
        for lot, is_built in lots:
            if not is_built and dice.chance(0.8):
                add_platform(self._terrain, dice, lot.grown(dice.uniform(0, 8)).bounds())
        for lot, is_built in lots:
            if is_built:
                wing = self._within(lot, lot.length, dice.uniform(12, 35))._replace(yaw=lot.yaw)
                self._builder.house(wing, height * dice.uniform(0.7, 1.3), dice.integer(0, 1))
            elif dice.chance(self._clutter):
                self._thing(self._within(lot, dice.scale(0.5, 4), dice.scale(0.5, 2)))

    def _towers(self, block: Box) -> None:
        dice = self._dice
        for lot in self._lots(block, dice.uniform(35, 80)):
            box = self._within(lot, dice.uniform(16, 75), dice.uniform(10, 28))
            self._builder.house(box, dice.scale(8, 70), dice.integer(0, 3))

    def _hall(self, block: Box) -> None:
        dice = self._dice
        if dice.chance(0.08):
            for lot in self._lots(block, dice.uniform(12, 40)):
                self._builder.tank(lot.x, lot.y, lot.width * dice.uniform(0.25, 0.48))
            return
        length, width = (side * dice.uniform(0.55, 0.97) for side in block[2:4])
        box = self._within(block, length, min(width, 160))._replace(yaw=block.yaw)
        self._builder.hall(box)
        for _ in range(dice.pick({0: 2, 1: 1, 3: 1})):
            place = dice.around(box.length / 2), dice.sign() * box.width / 2
            annex = box.part(*place, *(side * dice.uniform(0.15, 0.5) for side in box[2:4]))
            self._builder.house(annex, dice.scale(3, 12))

    def _car_park(self, block: Box) -> None:
        dice = self._dice
        full = dice.uniform(0.1, 0.9)
        if dice.chance(0.3):
            shelter = self._within(block, dice.scale(4, 40), dice.scale(2, 15))
            self._builder.canopy(shelter, dice.uniform(2.4, 6))
        for row in range(min(int(block.width / 8), 6)):
            for bay in range(min(int(block.length / 2.6), 24)):
                if dice.chance(full):
                    along, across = 2.6 * bay + 1 - block.length / 2, 8 * row + 3 - block.width / 2
                    self._vehicle(block.part(along, across, 1, 1).crosswise())

    def _street(self, block: Box, width: float, traffic: float) -> None:
        """What stands along two of the block's sides."""
        dice = self._dice
        for frame in (block, block.crosswise()):
            kerb = frame.width / 2 + min(width / 4, 3)
            for _ in range(int(traffic * self._clutter * dice.uniform(0, frame.length / 5))):
                self._vehicle(frame.part(dice.around(frame.length / 2), kerb, 1, 1))
            pole = frame.part(dice.around(frame.length / 2), kerb - 1, 0.25, 0.25)
            ground, height = self._terrain.height(pole.x, pole.y), dice.uniform(3, 12)
            self.solids.append(Solid(pole, ground, ground + height, Kind.CLUTTER))
            if dice.chance(0.15):
                wire = pole._replace(length=frame.length, width=dice.uniform(0.03, 0.15))
                top = ground + height + 3
                self.solids.append(Solid(wire, top - 0.05, top, Kind.CLUTTER))

    def _bridge(self, crossing: Crossing) -> None:
        """A slab that covers a ditch, level with its banks, is part of the ground."""
        x, y, z, yaw, length, depth = crossing
        if depth > 2.5:
            deck = Box(x, y, length, self._dice.scale(3, 20), yaw)
            self.solids.append(Solid(deck, z - 0.8, z + 0.2, Kind.BRIDGE))
        else:
            slab = Box(x, y, length * self._dice.uniform(0.6, 1), self._dice.scale(3, 50), yaw)
            corners = product((-length / 2, length / 2), (-slab.width / 2, slab.width / 2))
            banks = (self._terrain.height(*slab.part(*corner, 0, 0)[:2]) for corner in corners)
            if all(abs(bank - z) < 0.5 for bank in banks):
                self.solids.append(Solid(slab, z - 0.2, z + 0.05, Kind.GROUND))

    def _overhead(self, foot: Box) -> None:
        """A lattice mast that holds a crane's jib, or the cables of a power line."""
        dice = self._dice
        ground = self._terrain.height(foot.x, foot.y)
        top, side = ground + dice.scale(6, 45), dice.scale(0.6, 3)
        bar, length = dice.scale(0.04, 0.3), dice.scale(15, 120)
        for along, across in product((-side / 2, side / 2), repeat=2):
            leg = foot.part(along, across, bar, bar)
            self.solids.append(Solid(leg, ground, top, Kind.CLUTTER))
        gap, offset = dice.scale(0.15, 4), dice.around(length / 2)
        for strand in range(dice.integer(1, 5)):
            line = foot.part(offset, (strand - 1) * gap, length, bar)
            height = top + dice.around(gap)
            self.solids.append(Solid(line, height - bar, height, Kind.CLUTTER))

    def _vehicle(self, place: Box) -> None:
        dice = self._dice
        if not self._is_free(place):
            return
        ground = self._terrain.height(place.x, place.y)
        length, width, height = dice.pick(
            {(4.3, 1.8, 1.5): 12, (5.5, 2.0, 2.3): 2, (dice.uniform(7, 14), 2.5, 3.3): 0.5}
        )
        box = place._replace(length=length * dice.uniform(0.85, 1.1), width=width)
        top, pitches = ground + height * dice.uniform(0.9, 1.1), (0.45, 0.8, 2.0, 2.0)
        echo = dice.uniform(0.5, 1.3)
        self.solids.append(Solid(box, ground, top, Kind.CLUTTER, top - 0.8, pitches, 0.04, echo))

    def _thing(self, box: Box) -> None:
        """A bin, a table, a pile of wood or the like."""
        if self._is_free(box):
            ground = self._terrain.height(box.x, box.y)
            top = ground + self._dice.uniform(0.4, 1.6)
            self.solids.append(Solid(box, ground - 0.5, top, Kind.CLUTTER, roughness=0.06))

    def _boundary(self, lot: Box) -> None:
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
                if self._is_free(box):
                    ground = self._terrain.height(box.x, box.y)
                    piece = Solid(box, ground - 2, ground + height, kind, roughness=roughness)
                    self.solids.append(piece)
