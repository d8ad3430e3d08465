"""From a filled scene to an example: its paints, its light, and what two imperfect cameras make of it."""

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.stereo import raster
from robostage.stereo.examples import BACKGROUND, FIRST_OBJECT, ON_SURFACE, Example, Geometry, Map, seen_box
from robostage.stereo.scene import SURFACE, Scene, Solid

_SHADOW_PX, _CREASE = 384, np.cos(np.radians(35))


def _triangles(solids: list[Solid], left_from_solids: Floats) -> tuple[Floats, Floats]:
    """Their corners, and the normals there, which are smooth except at a crease."""
    starts = np.cumsum([0, *(len(each.vertices_m) for each in solids)])
    faces = np.concatenate([each.faces + start for each, start in zip(solids, starts, strict=False)])
    vertices_m = [poses.apply(pose, each.vertices_m) for each, pose in zip(solids, left_from_solids, strict=True)]
    corners_m = np.concatenate(vertices_m)[faces]
    flat = _unit(np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0]))
    sums = np.stack([np.bincount(faces.ravel(), np.repeat(axis, 3)) for axis in flat.T], -1)
    smooth = _unit(sums)[faces]
    return corners_m, np.where((smooth * flat[:, None]).sum(-1, keepdims=True) > _CREASE, smooth, flat[:, None])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))


def _paints(scene: Scene, left_from_solids: Floats, patterns: int) -> raster.Paints:
    random, count = scene.random, len(scene.solids)
    finishes = np.array([each.finish for each in scene.solids])
    colours = random.uniform(0.15, 0.9, (count, 1)) + random.uniform(-0.4, 0.4, (count, 3)) * random.random((count, 1))
    contrasts = np.exp(random.uniform(np.log(0.12), np.log(2), count)) * (random.random(count) > 0.1)
    mixes = random.normal(0, 1, (count, 1, 3)) + random.normal(0, 0.4, (count, 3, 3))
    colour_from_texel = np.dstack([mixes * contrasts[:, None, None] * 0.7, np.ones((count, 3))])
    colour_from_texel *= (colours.clip(0.03, 1) * np.where(finishes == "dark", 0.15, 1)[:, None])[..., None]
    # A texel is from half a pixel to a few, where the solid is. A room is about as far as it is large.
    sizes_m = np.array([each.size_m.max() for each in scene.solids])
    distances_m = np.maximum(np.linalg.norm(left_from_solids[:, :3, 3], axis=1), sizes_m / 3)
    distances_m = np.minimum(distances_m, 1.5 * scene.distance_m)
    texels_m = distances_m / scene.lens.focal_px * np.exp(random.uniform(-1, 0.6, count))
    texels_from_left = poses.inverse(left_from_solids) / texels_m[:, None, None]
    texels_from_left[:, :3, 3] += random.uniform(0, 256, (count, 3))
    sheens = np.where(random.random(count) < 0.3, random.uniform(0.01, 0.08, count), 0)
    gloss = np.where((finishes == "shiny") | (finishes == "clear"), random.uniform(0.1, 0.6, count), sheens)
    opacity = np.where(finishes == "clear", random.uniform(0.12, 0.55, count), 1)
    return raster.Paints(texels_from_left, random.integers(patterns, size=count), colour_from_texel, gloss, opacity)


def _lamp(scene: Scene, corners_m: Floats, casting: np.typing.NDArray[np.bool_]) -> raster.Lamp:
    random, up, target_m = scene.random, scene.world_from_left[2, :3], np.array([0, 0, scene.distance_m])
    way = _unit(1.2 * up + random.normal(0, 0.6, 3) - (0, 0, 0.3))
    far = random.uniform(2, 5)
    lamp_from_left = poses.inverse(poses.look_at(target_m + far * scene.distance_m * way, target_m, np.roll(way, 1)))
    nearness, focal_px = np.zeros((_SHADOW_PX, _SHADOW_PX), np.float32), 0.4 * _SHADOW_PX * far
    if random.random() < 0.7:
        own_m = poses.apply(lamp_from_left, corners_m[casting])
        seen = np.empty(nearness.shape, np.int32)
        raster.rasterise(own_m, raster.edges_of(own_m), np.arange(len(own_m)), focal_px, nearness, seen)
    direct = random.uniform(0.15, 0.75)
    tints = np.exp(random.normal(0, 0.05, (2, 3)))
    return raster.Lamp(lamp_from_left, focal_px, nearness, direct * tints[0], (1 - direct) * tints[1], up.copy())


def _photographed(pictures: list[Map], random: np.random.Generator) -> list[Pixels]:
    """The two cameras differ a little in exposure, colour, focus and aim."""
    gain = random.uniform(0.55, 1.05) / np.percentile(pictures[0][::8, ::8], 97).clip(0.25)
    noise = np.exp(random.uniform(np.log(0.3), np.log(3)))
    blur_px, gamma, is_grey = random.uniform(0.05, 0.7), random.uniform(0.75, 1.3), random.random() < 0.1
    photos, unlike = [], random.choice([0.02, 0.06])
    for side, picture in enumerate(pictures):
        down = np.array([[1, 0, 0], [0, 1, side * random.normal(0, 0.15)]])
        shifted = cv2.warpAffine(picture, down, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        soft = cv2.GaussianBlur(shifted, (5, 5), blur_px * random.uniform(0.85, 1.15))
        gains = gain * np.exp(random.normal(0, unlike) + random.normal(0, unlike / 3, 3))
        mixed = cv2.transform(soft, np.full((3, 3), gains[0] / 3) if is_grey else np.diag(gains))
        grain = random.standard_normal((*picture.shape[:2], 1 if is_grey else 3), np.float32)
        photos.append(
            (255 * mixed.clip(0) ** np.float32(gamma) + np.float32(noise) * grain).clip(0, 255).astype(np.uint8)
        )
    return photos


def render(scene: Scene, bank: Pixels) -> Example:
    if not (scene.solids and scene.baseline_m):
        raise RefusedError("a layout must add a solid, and call scene.look")
    (width, height), focal_px = scene.size_px, scene.lens.focal_px
    left_from_solids = poses.inverse(scene.world_from_left) @ np.array([each.world_from_solid for each in scene.solids])
    corners_m, normals = _triangles(scene.solids, left_from_solids)
    solids = np.repeat(np.arange(len(scene.solids)), [len(each.faces) for each in scene.solids])
    paints = _paints(scene, left_from_solids, len(bank))
    is_clear = paints.opacity[solids] < 1
    is_room = np.array([each.size_m.min() > 2 * scene.distance_m for each in scene.solids])[solids]
    lamp, pictures = _lamp(scene, corners_m, ~is_clear & ~is_room), list[Map]()
    for aside_m in scene.baseline_m, 0.0:
        own_m, nearness = corners_m - (aside_m, 0, 0), np.zeros((2 * height, 2 * width), np.float32)
        edges, picture, layers = raster.edges_of(own_m), np.full((height, width, 3), 0.6, np.float32), []
        for chosen in filter(np.size, (np.flatnonzero(~is_clear), np.flatnonzero(is_clear))):
            layers.append(seen := np.full(nearness.shape, -1, np.int32))
            raster.rasterise(own_m, edges, chosen, 2 * focal_px, nearness, seen)
            raster.paint(picture, nearness, seen, (edges, normals, solids), (focal_px, aside_m), paints, lamp, bank)
        pictures.insert(0, picture)

    # Each pixel is labelled by one of its samples, or by them all where they agree, so that no depth is in mid air.
    first, mean = nearness[::2, ::2], cv2.resize(nearness, scene.size_px, interpolation=cv2.INTER_AREA)
    disparity_px = np.float32(focal_px * scene.baseline_m) * np.where(abs(mean - first) < 0.01 * first, mean, first)
    seen = np.where(layers[-1][::2, ::2] < 0, layers[0][::2, ::2], layers[-1][::2, ::2])
    labels = np.array([each.label for each in scene.solids])
    is_object = (labels != "") & (labels != SURFACE)
    is_top = (labels == SURFACE)[solids] & (abs(normals.mean(axis=1) @ lamp.up) > 0.9)
    owner_of = np.where(is_object, FIRST_OBJECT + np.cumsum(is_object) - 1, BACKGROUND)[solids] + ON_SURFACE * is_top
    owners = np.append(owner_of, BACKGROUND).astype(np.uint8)[seen]
    boxes = [
        seen_box(scene.lens, owners == owner, solid.label, left_from_solids[number], solid.size_m, solid.finish)
        for owner, number in enumerate(np.flatnonzero(is_object), FIRST_OBJECT)
        if (solid := scene.solids[number])
    ]
    left, right = _photographed(pictures, scene.random)
    disparity_px[seen < 0] = np.nan
    return Example(left, right, Geometry(scene.lens, scene.baseline_m), disparity_px, owners, boxes)
