"""What the tests in both browsers share."""

import io
import shutil

import numpy as np
from PIL import Image

COLORS = RED, GREEN, BLUE, PURPLE = (255, 0, 0), (0, 170, 0), (0, 0, 255), (170, 0, 170)  # cycling, A, B and C
AROUND_B = np.array([[16, -3], [28, -3], [28, -14], [16, -14]])
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
TWO_FRAMES = "requestAnimationFrame(() => requestAnimationFrame(done))"


def opened(png):
    return Image.open(io.BytesIO(png))


def where(image, color):
    """The pixels of about this colour, as x and y."""
    channels = zip(image.convert("RGB").split(), color, strict=True)
    return np.argwhere(np.all([np.abs(np.asarray(one, np.int16) - wanted) < 40 for one, wanted in channels], 0))[
        :, ::-1
    ]


def colors_in(image):
    return tuple(color for color in COLORS if len(where(image, color)) > 20)


def within(box, embedding, points):
    """Where points of a map lie at first: it fills 92% of its square."""
    low, high = embedding.min(axis=0), embedding.max(axis=0)
    offsets = (points - (low + high) / 2) / (high - low).max() * 0.92 * box["height"] * np.array([1, -1])
    return offsets + np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
