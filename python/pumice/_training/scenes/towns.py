"""Divides the land into blocks, and gives each a use."""

import math
from collections.abc import Callable, Iterator

from pumice._training.dice import Dice
from pumice._training.scenes.buildings import Builder
from pumice._training.scenes.furniture import Furniture
from pumice._training.scenes.landscaping import add_platform, add_retaining_wall
from pumice._training.scenes.shapes import Box
from pumice._training.scenes.terrain import Terrain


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
        self._furniture = Furniture(terrain, dice, self.solids)
        self._tidiness = dice.pick({0.0: 3, 0.15: 2, 0.8: 1})
        self._clutter = dice.uniform(0, 1)

    def build(self, character: str) -> None:
        """`character` is "country", "suburb", "city", "hill city", "industry" or "depots"."""
        dice, radius = self._dice, self._terrain.radius
        if character == "depots":
            self._depots()
            return
        uses: list[Callable[[Box], None]] = [
            *(self._field, self._houses, self._rows, self._courtyard_block),
            *(self._old_town, self._towers, self._hall, self._car_park),
            *(self._precinct, self._station),
        ]
        usual, size = {
            "country": ((12, 3, 0.2, 0, 0.3, 0, 0.5, 0.1, 0, 0), dice.uniform(30, 70)),
            "suburb": ((1, 8, 2, 0.2, 0.7, 0.5, 0.4, 0.3, 0.4, 0.1), dice.uniform(35, 80)),
            "city": ((0.7, 0.5, 2, 4, 3, 2, 1, 0.7, 2, 0.4), dice.uniform(35, 90)),
            "hill city": ((0.7, 0.5, 1, 2, 1.5, 1, 0.5, 0.5, 7, 0), dice.uniform(50, 140)),
            "industry": ((1.5, 0.6, 0, 0.4, 0.3, 0.4, 7, 1.5, 0.3, 1), dice.scale(60, 190)),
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
        traffic = self._clutter * (0.15 if character == "country" else 1)
        for block in blocks:
            if block.width > 10:
                dice.pick(weights)(block)
                self._furniture.street(block, street, traffic)
        for _ in range(dice.pick({0: 4, 1: 1, 3: 1})):
            self._furniture.overhead(
                Box(dice.around(radius / 2), dice.around(radius / 2), 1, 1, dice.angle())
            )

    def build_bridges(self) -> None:
        for crossing in self._terrain.crossings:
            if self._dice.chance(0.7):
                self._furniture.bridge(crossing)

    def _lots(self, block: Box, size: float, gap: float = 0) -> Iterator[Box]:
        for lot in _divide(block, self._dice, size, gap, self._terrain.radius):
            if self._terrain.is_free(lot):
                yield lot

    def _within(self, lot: Box, length: float, width: float) -> Box:
        dice = self._dice
        length, width = min(length, lot.length), min(width, lot.width)
        place = dice.around((lot.length - length) / 2), dice.around((lot.width - width) / 2)
        return lot.part(*place, length, width)._replace(yaw=lot.yaw + dice.around(self._tidiness))

    def _field(self, block: Box) -> None:
        dice = self._dice
        if dice.chance(0.4):
            self._furniture.boundary(block)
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
                self._furniture.boundary(lot)
                self._furniture.vehicle(self._within(lot, 1, 1))
                self._furniture.thing(self._within(lot, dice.scale(0.5, 2.5), dice.scale(0.5, 2)))

    def _row(self, strip: Box, height: float, variety: float) -> None:
        """Houses that share their walls."""
        dice = self._dice
        count = max(int(strip.length / dice.scale(5, 40)), 1)
        front = strip.length / count
        for i in range(count):
            depth = strip.width * (1 + dice.around(variety / 2))
            box = strip.part((i + 0.5) * front - strip.length / 2, 0, front, depth)
            if self._terrain.is_free(box):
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
        for lot in self._lots(block, dice.scale(6, 28), dice.pick({0.0: 2, 1.5: 1})):
            if lot.width > 3 and dice.chance(built):
                box = lot._replace(yaw=lot.yaw + dice.around(self._tidiness / 3))
                eaves = max(height * dice.uniform(0.35, 1.4), 2.4)
                self._builder.house(box, eaves, dice.pick({0: 2, 1: 1, 2: 1}))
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
                self._furniture.thing(self._within(lot, dice.scale(0.5, 4), dice.scale(0.5, 2)))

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

    def _depots(self) -> None:
        """Low, plain halls in open land. Only their walls on every side tell them from terraces."""
        dice, side = self._dice, 2 * self._terrain.radius
        size = min(dice.scale(50, 260), 0.8 * side)
        for lot in self._lots(Box(0, 0, side, side), size):
            if dice.chance(0.8):
                length, width = (each * dice.uniform(0.35, 0.8) for each in lot[2:4])
                box = self._within(lot, length, min(width, 160))
                self._builder.depot(box, dice.scale(3, 12))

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
                    self._furniture.vehicle(block.part(along, across, 1, 1).crosswise())

    def _station(self, block: Box) -> None:
        """Tracks side by side, some with a train and some with a platform's roof."""
        dice = self._dice
        self._terrain.level(*block.bounds(), self._terrain.height(block.x, block.y), 0.6)
        spacing = dice.uniform(5, 12)
        for i in range(int(block.width / spacing)):
            track = block.part(0, (i + 0.5) * spacing - block.width / 2, block.length, spacing - 2)
            if dice.chance(0.35):
                self._builder.canopy(track, dice.uniform(3.5, 6.5))
            elif dice.chance(0.5):
                self._furniture.train(track)
        self._terrain.take(block)
