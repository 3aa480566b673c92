"""Single buildings, as sets of solids."""

import math

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import Kind
from pumice._training.scenes.shapes import Box, Rays, Solid, SolidHits
from pumice._training.scenes.terrain import SHEER, TALLEST_WALL, Terrain

_ROOFS = {"flat": 3, "gabled": 4, "hipped": 3, "shed": 1, "mansard": 0.6}
_HALL_ROOFS = {"flat": 5, "gabled": 2, "bays": 3, "saw-tooth": 1, "vaulted": 0.7}


class RoofRelief:
    """What keeps roofs from being perfect planes: falls to their drains, and aerials and railings.
    Without it, a network would take any roof that undulates for land."""

    def __init__(self, terrain: Terrain, dice: Dice) -> None:
        self._terrain, self._dice = terrain, dice
        wavelength = dice.scale(6, 120)
        height = min(wavelength * dice.scale(0.002, 0.025), 0.7) * dice.chance(0.7)
        folds = terrain.noise(dice, wavelength)
        self._folds = height * (abs(folds) - 0.8 if dice.chance(0.5) else folds)
        self._fittings = dice.scale(0.002, 0.05) * dice.chance(0.6)

    def at(self, rays: Rays, hits: SolidHits) -> Floats:
        """The height to add to each hit, which is 0 for all but roofs."""
        dice, count = self._dice, len(hits.rays)
        folds = self._terrain.sample(self._folds, *rays.at(hits.rays, hits.z)[:, :2].T)
        fittings = 2.5 * dice.uniforms(count) ** 2 * dice.chances(count, self._fittings)
        relief: Floats = (folds + fittings) * ((hits.kinds == Kind.BUILDING) & ~hits.is_wall)
        return relief


class Builder:
    """Puts buildings on a terrain, in a style that it draws once, as a town has."""

    def __init__(self, terrain: Terrain, dice: Dice) -> None:
        self.terrain, self.dice = terrain, dice
        self.solids: list[Solid] = []
        self._roofs = {name: weight * dice.scale(0.15, 3) for name, weight in _ROOFS.items()}
        self._degrees = dice.uniform(14, 54)
        self._detail = dice.uniform(0, 1.6)
        self._levelled = dice.uniform(0.1, 1)
        self._bottom = self._roughness = self._glazing = 0.0
        self._echo = 1.0

    def house(self, box: Box, height: float, wings: int = 0) -> None:
        """A building of any size whose eaves are `height` above its floor."""
        dice = self.dice
        floor = self._prepare_site(box, dice.chance(self._levelled))
        style = dice.pick(self._roofs if height < 22 else {"flat": 6, "hipped": 1})
        pitch = math.tan(math.radians(min(self._degrees + dice.around(11), 62)))
        self._block(box if dice.chance(0.2) else box.lengthwise(), floor + height, style, pitch)
        for _ in range(wings):
            length, width = (max(side * dice.uniform(0.3, 0.9), 2) for side in box[2:4])
            along, across = dice.around(box.length / 2), dice.sign() * box.width / 2
            if dice.chance(0.4):
                along, across = dice.sign() * box.length / 2, dice.around(box.width / 2)
            wing = box.part(along, across, length, width).lengthwise()
            self.terrain.take(wing)
            eaves = floor + max(height * dice.pick({1.0: 2, dice.uniform(0.3, 1.2): 3}), 2.2)
            if dice.chance(0.2):
                self._awning(wing, floor + dice.uniform(2.2, 3.5))
            elif dice.chance(0.55):
                self._block(wing, eaves, style, pitch)
            else:
                self._block(wing, eaves, dice.pick({"flat": 1, "shed": 1}), dice.uniform(0.1, 0.3))
        if height > 7 and dice.chance(0.4 * self._detail):
            self._balconies(box, floor, height)

    def hall(self, box: Box) -> None:
        dice = self.dice
        floor = self._prepare_site(box, True)
        height = dice.scale(4, 18)
        for part in self._sections(box.lengthwise()):
            eaves = floor + max(height * dice.uniform(0.7, 1.3), 3.2)
            style = dice.pick(_HALL_ROOFS)
            if style in ("bays", "saw-tooth"):
                part = part.crosswise() if dice.chance(0.5) else part
                count = max(int(part.width / dice.scale(4, 25)), 1)
                bay = part.width / count
                pitch = dice.scale(0.25, 4) / bay * (2 if style == "bays" else 1)
                for i in range(count):
                    strip = part.part(0, (i + 0.5) * bay - part.width / 2, part.length, bay)
                    self._pitched(strip, eaves, (0, 0, pitch, pitch if style == "bays" else 0))
            elif style == "vaulted":
                rise = min(part.width * dice.uniform(0.1, 0.4), 14)
                for low, high in ((1, 0.85), (0.85, 0.6), (0.6, 0.3), (0.3, 0)):
                    pitch = rise * (low + high) / (part.width / 2)
                    start, top = (eaves + rise * (1 - share**2) for share in (low, high))
                    strip = part._replace(width=part.width * low)
                    self._add(strip, self._bottom, top, start, (0, 0, pitch, pitch))
            else:
                self._block(part, eaves, style, dice.scale(0.02, 0.35))

    def depot(self, box: Box, height: float) -> None:
        """One block, which often has nothing on its roof."""
        eaves = self._prepare_site(box, self.dice.chance(0.5)) + height
        if self.dice.chance(0.5):
            self._add(box, self._bottom, eaves)
        else:
            style = self.dice.pick({"flat": 3, "gabled": 1})
            self._block(box.lengthwise(), eaves, style, self.dice.scale(0.02, 0.2))

    def tank(self, x: float, y: float, radius: float) -> None:
        """A round silo or tower, as an octagon."""
        floor = self._prepare_site(Box(x, y, 2 * radius, 2 * radius), True)
        eaves, pitch = floor + self.dice.scale(4, 25), self.dice.scale(0.02, 1.2)
        for i in range(4):
            sector = Box(x, y, 2 * radius, 0.83 * radius, i * math.pi / 4)
            self._add(
                sector, self._bottom, eaves + 0.6 * pitch * radius, eaves, (pitch, pitch, 0, 0)
            )

    def canopy(self, box: Box, height: float) -> None:
        """A roof with no walls."""
        self._awning(box, self._prepare_site(box, True) + height)

    def steeple(self, box: Box) -> None:
        """A tower that narrows in stages, and perhaps ends in a spire."""
        dice = self.dice
        top = self._prepare_site(box, True) + dice.uniform(12, 30)
        for _ in range(dice.integer(1, 3)):
            self._add(box, self._bottom, top)
            eaves, top = top, top + dice.uniform(3, 12)
            box = box.grown(-box.width * dice.uniform(0.03, 0.15))
        pitch = dice.scale(0.3, 6)
        self._add(box, eaves, eaves + pitch * box.width / 2, eaves, (pitch, pitch, pitch, pitch))

    def _awning(self, box: Box, eaves: float) -> None:
        pitch = self.dice.pick({0.0: 1, self.dice.scale(0.03, 0.3): 1})
        self._add(box, eaves - 0.15, eaves + min(pitch * box.width, 2), eaves, (0, 0, pitch, 0))
        if self.dice.chance(0.4):
            # A pergola has slats, netting or a vine.
            roughness, glazing = self.dice.scale(0.02, 0.35), self.dice.uniform(0.1, 0.7)
            self.solids[-1] = self.solids[-1]._replace(roughness=roughness, glazing=glazing)

    def _sections(self, box: Box) -> list[Box]:
        """Parts side by side, of which the later ones may be narrower."""
        count = self.dice.pick({1: 4, 2: 2, 3: 2, 5: 1})
        length, parts = box.length / count, []
        for i in range(count):
            width = box.width * (self.dice.uniform(0.4, 1) if i and self.dice.chance(0.6) else 1)
            across = self.dice.sign() * (box.width - width) / 2
            parts.append(box.part((i + 0.5) * length - box.length / 2, across, length, width))
        return parts

    def _prepare_site(self, box: Box, is_levelled: bool) -> float:
        """Returns the floor's height. On a site left sloping, a roof may run into the hill."""
        dice, terrain = self.dice, self.terrain
        site = terrain.heights[terrain.window(*box.bounds())]
        low, high = float(site.min()), float(site.max())
        floor = low + (high - low) * dice.uniform(0.3, 0.9)
        if is_levelled:
            yard = box.grown(dice.scale(0.5, 6)).bounds()
            is_walled = high - low < TALLEST_WALL and dice.chance(0.5)
            terrain.level(*yard, floor, SHEER if is_walled else dice.scale(0.5, 3))
        terrain.take(box)
        self._bottom = low - 4
        self._roughness = dice.scale(*dice.pick({(0.003, 0.05): 9, (0.05, 0.2): 1}))
        self._echo = dice.uniform(0.1, 0.8) if dice.chance(0.05) else 1
        self._glazing = dice.scale(0.02, 0.4) * dice.chance(0.06)
        return floor

    def _add(
        self,
        box: Box,
        bottom: float,
        top: float,
        eaves: float = 0,
        pitches: tuple[float, float, float, float] = (0, 0, 0, 0),
    ) -> None:
        surface = {"roughness": self._roughness, "echo": self._echo, "glazing": self._glazing}
        self.solids.append(Solid(box, bottom, top, eaves=eaves, pitches=pitches, **surface))  # type: ignore[arg-type]

    def _pitched(self, box: Box, eaves: float, pitches: tuple[float, float, float, float]) -> float:
        """Walls, and a roof that may overhang them. Returns the ridge's height."""
        ridge = eaves + min(pitches[2] * box.width / (2 if pitches[3] else 1), 11)
        if min(box.length, box.width) > 4 and self.dice.chance(0.6):
            self._add(box.grown(-self.dice.uniform(0.2, 1)), self._bottom, eaves)
            self._add(box, eaves - 0.2, ridge, eaves, pitches)
        else:
            self._add(box, self._bottom, ridge, eaves, pitches)
        return ridge

    def _block(self, box: Box, eaves: float, style: str, pitch: float) -> None:
        dice = self.dice
        if style == "flat":
            return self._flat(box, eaves)
        if style == "shed":
            self._pitched(box, eaves, (0, 0, min(pitch, dice.uniform(0.05, 0.45)), 0))
            return None
        if style == "mansard" and min(box.length, box.width) > 6:
            self._add(box, self._bottom, eaves + 2.8, eaves, (2.3, 2.3, 2.3, 2.3))
            box, eaves, pitch = box.grown(-1.2), eaves + 2.8, dice.uniform(0.1, 0.45)
        ends = 0 if style == "gabled" else pitch
        ridge = self._pitched(box, eaves, (ends, ends if dice.chance(0.85) else 0, pitch, pitch))
        if dice.chance(self._detail):
            for _ in range(dice.integer(1, 2 + int(box.length / 8))):
                across = dice.around(box.width / 3)
                size = dice.uniform(0.4, 1), dice.uniform(0.4, 2)
                top = ridge - pitch * abs(across) * dice.uniform(0.3, 1) + dice.uniform(0.4, 1.5)
                self._add(box.part(dice.around(box.length / 2.3), across, *size), eaves, top)
        if ridge - eaves > 2.4 and dice.chance(0.7 * self._detail):
            self._dormers(box, eaves, ridge)
        return None

    def _dormers(self, box: Box, eaves: float, ridge: float) -> None:
        dice = self.dice
        width, pitch = dice.scale(1.2, 4), dice.pick({0.0: 1, dice.uniform(0.4, 1.1): 1})
        top = eaves + dice.uniform(1.6, min(ridge - eaves, 3))
        for _ in range(dice.integer(1, 1 + int(box.length / 4))):
            place = dice.around(box.length / 2.8), dice.sign() * box.width * 0.22
            dormer = box.part(*place, width, box.width * 0.44).crosswise()
            self._add(dormer, eaves, top, top - pitch * width / 2, (0, 0, pitch, pitch))

    def _flat(self, box: Box, eaves: float) -> None:
        """With a fall for the rain, and perhaps a parapet, a penthouse and plant."""
        dice = self.dice
        fall = dice.pick({0.0: 1, dice.uniform(0.005, 0.03): 1})
        self._add(box, self._bottom, eaves + fall * box.width / 2, eaves, (0, 0, fall, fall))
        if min(box.length, box.width) < 5:
            return
        if dice.chance(0.5):
            top, thickness = eaves + dice.scale(0.2, 1.3), dice.uniform(0.2, 0.5)
            for frame in (box, box.crosswise()):
                for side in (-0.5, 0.5):
                    wall = frame.part(0, side * (frame.width - thickness), frame.length, thickness)
                    self._add(wall, eaves, top)
        if dice.chance(0.3):
            length, width = (side * dice.uniform(0.2, 0.8) for side in box[2:4])
            place = dice.around((box.length - length) / 2), dice.around((box.width - width) / 2)
            self._add(box.part(*place, length, width), eaves, eaves + dice.uniform(1.5, 4.5))
        if dice.chance(self._detail):
            for _ in range(dice.integer(1, min(3 + int(box.length * box.width / 50), 50))):
                place = dice.around(box.length / 2 - 2), dice.around(box.width / 2 - 2)
                unit = box.part(*place, dice.scale(0.5, 5), dice.scale(0.4, 3))
                self._add(unit, eaves, eaves + dice.scale(0.3, 2.8))

    def _balconies(self, box: Box, floor: float, height: float) -> None:
        dice = self.dice
        length = box.length * dice.uniform(0.3, 1)
        slab = box.part(0, 0, length, box.width + dice.uniform(1.5, 4))
        for storey in range(1, min(int(height / 3), 12)):
            self._add(slab, floor + 3 * storey - 0.2, floor + 3 * storey + dice.uniform(0, 1))
