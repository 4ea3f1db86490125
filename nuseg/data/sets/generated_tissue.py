"""Tissue drawn by a program: stroma, glands, vessels and nuclei, stained by Beer's law."""

from dataclasses import dataclass

import cv2
import numpy as np

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Lab:
    """How one lab's slides look. Stains are optical densities in red, green and blue."""

    haematoxylin: Colour
    eosin: Colour
    glass: Colour
    cytoplasm_haematoxylin: float
    nucleus_radius: float
    blur: float
    noise: float


def draw_tissue(lab: Lab, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 image, (size, size, 3), and its nuclei as ids 1..n."""
    section = _Section(lab, size, rng)
    section.add_stroma()
    section.add_glass()
    section.add_gland()
    if rng.random() < 0.7:
        section.add_nest()
    if rng.random() < 0.7:
        section.add_vessel()
    section.add_stromal_cells()
    return section.scan(), section.labels


class _Section:
    """Maps of how much of each stain the tissue takes up, filled in one structure at a time."""

    _BLOOD = (0.22, 1.25, 0.95)

    def __init__(self, lab: Lab, size: int, rng: np.random.Generator) -> None:
        self.lab, self.size, self.rng = lab, size, rng
        self.haematoxylin, self.eosin, self.blood = np.zeros((3, size, size), np.float32)
        self.labels = np.zeros((size, size), np.int32)
        self.stroma = np.ones((size, size), bool)
        self.grain = rng.uniform(0, np.pi)
        rows, columns = np.indices((size, size), np.float32)
        # Every shape is drawn on a gently warped grid, so that none is a perfect ellipse.
        self.x = columns + 4 * self._noise(22) + 0.55 * self._noise(3.5)
        self.y = rows + 4 * self._noise(22) + 0.55 * self._noise(3.5)
        self.granules = self._noise(1.1)
        self.chromatin = 0.7 * self._noise(0.8) + 0.7 * self._noise(1.7)

    def add_stroma(self) -> None:
        along, across = self._turned(self.size / 2, self.size / 2, self.grain)
        across = across + 1.2 * self._noise(6)
        bundles, fibres = (
            cv2.remap(
                self._noise(length, width),
                along + self.size / 2,
                across + self.size / 2,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REFLECT,
            )
            for length, width in ((16, 2.6), (9, 0.8))
        )
        collagen = _step(bundles + 0.45 * fibres + 1.2, 0.35)
        self.eosin[:] = 0.12 + collagen * (0.72 + 0.13 * fibres + 0.13 * bundles)
        self.haematoxylin[:] = collagen * self.lab.cytoplasm_haematoxylin * (0.3 + 0.12 * fibres)

    def add_glass(self) -> None:
        """The section's edge, which crosses about every other image."""
        _, across = self._turned(self.size / 2, self.size / 2, self.grain)
        self._paint(_step(across - self.rng.uniform(0.3, 0.8) * self.size, 1.0), 0, 0)

    def add_gland(self) -> None:
        radius = self.lab.nucleus_radius
        x, y = self._free_place()
        outer, stretch = self.rng.uniform(5.2, 6.6) * radius, self.rng.uniform(1, 1.3)
        distance = self._distance(x, y, outer * stretch, outer, self.grain)
        self._paint_cytoplasm(_step((1 - distance) * outer, 0.8))
        lumen = outer - 3.7 * radius
        self._paint(_step(lumen - distance * outer + self._noise(2.5), 0.9), 0.01, 0.05)
        ring = outer - 1.55 * radius
        count = int(2 * np.pi * ring * (1 + stretch) / 2 / (1.75 * radius))
        for turn in 2 * np.pi * (np.arange(count) + self.rng.normal(0, 0.12, count)) / count:
            offset = complex(stretch * np.cos(turn), np.sin(turn)) * np.exp(1j * self.grain)
            offset *= ring + self.rng.normal(0, 0.2 * radius)
            self._add_nucleus(x + offset.real, y + offset.imag, 0.95, 1.45, np.angle(offset), 0.85)

    def add_nest(self) -> None:
        """A solid cluster of larger, paler, crowded nuclei."""
        x, y = self._free_place()
        outer = self.rng.uniform(3.4, 4.6) * self.lab.nucleus_radius
        room = cv2.GaussianBlur(self.stroma.astype(np.float32), (0, 0), 1.5)
        cover = _step((1 - self._distance(x, y, 1.25 * outer, outer, self.grain)) * outer, 0.8)
        cover *= _step(room - 0.8, 0.05)
        self._paint_cytoplasm(cover)
        inside = np.flatnonzero(cv2.erode((cover > 0.5).astype(np.uint8), np.ones((13, 13))))
        for place in self.rng.permutation(inside)[:16]:
            angle = self.rng.uniform(0, np.pi)
            self._add_nucleus(self.x.flat[place], self.y.flat[place], 1.15, 1.25, angle, 0.7)

    def add_vessel(self) -> None:
        x, y = self._free_place()
        distance = self._distance(x, y, 27, 12, self.grain)
        if not self.stroma[distance < 1.2].all():
            return
        self._paint(_step((1.2 - distance) * 12, 0.7), 0.1, 0.95)
        self._paint(_step((1 - distance) * 12, 0.7), 0, 0.06)
        for place in self.rng.permutation(np.flatnonzero(distance < 0.68))[:7]:
            angle, width = self.rng.uniform(0, np.pi), self.rng.uniform(3.5, 6)
            cell = self._distance(self.x.flat[place], self.y.flat[place], 6.5, width, angle)
            disc = _step((1 - cell) * width, 0.4)
            self.blood += disc * (0.6 + 0.5 * np.minimum(cell, 1) - self.blood)

    def add_stromal_cells(self) -> None:
        """Spindle-shaped fibroblasts along the fibres, and small dark lymphocytes."""
        for _ in range(round(self.rng.uniform(0.9, 1.6) * self.stroma.sum() / 1_500)):
            x, y = self._free_place(clearance=6)
            if self.rng.random() < 0.5:
                self._add_nucleus(x, y, 0.72, 3.0, self.grain + self.rng.normal(0, 0.15), 0.95)
            else:
                self._add_nucleus(x, y, 0.72, 1.1, self.rng.uniform(0, np.pi), 1.3)

    def scan(self) -> np.ndarray:
        uneven = 1 + 0.06 * self._noise(30)
        density = (
            np.multiply.outer(self.haematoxylin.clip(0) * uneven, self.lab.haematoxylin)
            + np.multiply.outer(self.eosin.clip(0) * uneven, self.lab.eosin)
            + np.multiply.outer(self.blood, self._BLOOD)
        )
        light = cv2.GaussianBlur(np.exp(-density) * self.lab.glass, (0, 0), self.lab.blur)
        light += self.rng.normal(0, self.lab.noise, light.shape)
        return np.rint(light).clip(0, 255).astype(np.uint8)

    def _add_nucleus(
        self, x: float, y: float, size: float, elongation: float, angle: float, darkness: float
    ) -> None:
        """Nuclei may touch and overlap a little. One that would be largely hidden is left out."""
        radius = self.lab.nucleus_radius * size * self.rng.uniform(0.85, 1.15)
        stretch = np.sqrt(elongation * self.rng.uniform(0.9, 1.15))
        reach = np.nonzero((np.abs(self.x - x) < 3 * radius) & (np.abs(self.y - y) < 3 * radius))
        distance = self._distance(x, y, radius * stretch, radius / stretch, angle, reach)
        inside, free = distance < 1, self.labels[reach] == 0
        if inside.sum() < 12 or free[inside].mean() < 0.9:
            return
        self.labels[reach] += (inside & free) * (self.labels.max() + 1)

        depth = (1 - distance) * radius / stretch
        openness = np.clip(1.35 - darkness, 0.15, 1)  # Pale nuclei show their chromatin and rim.
        uptake = darkness * self.rng.uniform(0.85, 1.15) + openness * (
            0.3 * self.chromatin[reach] + 0.55 * np.exp(-((depth - 0.8) ** 2) / 1.5)
        )
        spot = (x + self.rng.normal(0, radius / 4), y + self.rng.normal(0, radius / 4))
        uptake += 1.2 * openness * _step(1.7 - self._distance(*spot, 1, 1, 0, reach), 0.4)
        cover = _step(depth, 0.35) * free
        self.haematoxylin[reach] += cover * (uptake - self.haematoxylin[reach])
        self.eosin[reach] += cover * (0.3 - self.eosin[reach])

    def _paint_cytoplasm(self, cover: np.ndarray) -> None:
        mottle = 0.13 * self.granules + 0.16 * self._noise(4)
        self._paint(cover, self.lab.cytoplasm_haematoxylin * (1 + mottle), 0.55 * (1 + mottle))

    def _paint(
        self, cover: np.ndarray, haematoxylin: np.ndarray | float, eosin: np.ndarray | float
    ) -> None:
        cover = cover * (self.labels == 0)
        self.haematoxylin += cover * (haematoxylin - self.haematoxylin)
        self.eosin += cover * (eosin - self.eosin)
        self.stroma &= cover < 0.5

    def _free_place(self, clearance: float = 30) -> tuple[float, float]:
        """A point in the stroma, `clearance` from other structures or as far as there is room."""
        room = cv2.distanceTransform(self.stroma.astype(np.uint8), cv2.DIST_L2, 3)[8:-8, 8:-8]
        row, column = self.rng.choice(np.argwhere(room >= min(clearance, room.max()))) + 8
        return float(self.x[row, column]), float(self.y[row, column])

    def _distance(
        self,
        x: float,
        y: float,
        length: float,
        width: float,
        angle: float,
        where: tuple[np.ndarray, ...] = (),
    ) -> np.ndarray:
        """From an ellipse's centre, in units that make its edge 1."""
        along, across = self._turned(x, y, angle, where)
        return np.hypot(along / length, across / width)

    def _turned(
        self, x: float, y: float, angle: float, where: tuple[np.ndarray, ...] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        dx, dy = self.x[where] - float(x), self.y[where] - float(y)
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        return dx * cos + dy * sin, dy * cos - dx * sin

    def _noise(self, width: float, height: float | None = None) -> np.ndarray:
        """Smooth noise of unit spread, with features of about that size."""
        white = self.rng.standard_normal((self.size, self.size), np.float32)
        smooth = cv2.GaussianBlur(white, (0, 0), sigmaX=width, sigmaY=height or width)
        return (smooth - smooth.mean()) / smooth.std()


def _step(value: np.ndarray, softness: float) -> np.ndarray:
    """From 0 to 1 as `value` passes 0."""
    return 0.5 + 0.5 * np.tanh(value / (2 * softness))
