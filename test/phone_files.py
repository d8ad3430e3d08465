"""The twin's person before a phone that someone carries, saved as each app's own source says that it saves."""

import json
import zipfile
from fractions import Fraction

import cv2
import lzfse
import numpy as np
from scipy.spatial.transform import Rotation

from robostage.geometry import poses
from robostage.hands.skeleton import Seen, spread
from robostage.media.video import write_h264
from robostage.rig.loader import load_lab
from robostage.twin.person import Person, PersonRenderer

# ARKit's world has y up, and starts wherever the phone was.
ROOM_FROM_WORLD = poses.pose((0.3, -0.5, 1.1), Rotation.from_euler("xy", (-90, 40), degrees=True).as_matrix())
DEPTH_PX = 256, 192


class Filmed:
    def __init__(self, task="pick_up", seed=0, rate_hz=15):
        lab, person = load_lab("sim_hands", task=task), Person.of(seed)
        history, renderer, self.camera = (
            person.demonstrate(lab, seed)[0],
            PersonRenderer(lab, person),
            lab.rig.cameras[1],
        )
        self.rate_hz, self.times_s = rate_hz, np.arange(0, history.times_s[-1], 1 / rate_hz)
        self.rgb, self.depth_mm, self.poses, self.landmarks_m = [], [], [], []
        for time_s in self.times_s:
            pose = poses.look_at(
                (0.92, -0.25 + 0.05 * time_s, 0.45 + 0.02 * np.sin(time_s)), (0.36, 0, 0.14), (0, 0, 1)
            )
            renderer.remount(self.camera, pose)
            self.rgb.append(renderer.colour(self.camera, history.state_at(time_s), False))
            self.depth_mm.append(
                cv2.resize(renderer.last_depth(self.camera), DEPTH_PX, interpolation=cv2.INTER_NEAREST_EXACT)
            )
            self.poses.append(pose)
            self.landmarks_m.append(renderer.landmarks_m(history.state_at(time_s))[:21])

    def finder(self):
        """Perfect in the picture, and knowing nothing of the file's poses."""
        frames = iter(zip(self.poses, self.landmarks_m, strict=True))

        def find(shot, _):
            pose, points_m = next(frames)
            return [seen_in(shot._replace(world_from_camera=pose), points_m)]

        return find

    def record3d(self, path):
        rooms = [ROOM_FROM_WORLD @ pose @ np.diag([1, -1, -1, 1]) for pose in self.poses]
        about = {"w": 480, "h": 360, "dw": 256, "dh": 192, "fps": 60, "K": self.camera.matrix.T.ravel().tolist()}
        about["poses"] = [[*Rotation.from_matrix(each[:3, :3]).as_quat(), *each[:3, 3]] for each in rooms]
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("metadata", json.dumps(about | {"frameTimestamps": self.times_s.tolist()}))
            for number, (rgb, depth_mm) in enumerate(zip(self.rgb, self.depth_mm, strict=True)):
                depth_m = np.where(depth_mm > 0, depth_mm / 1000, np.nan).astype("<f4")
                file.writestr(f"rgbd/{number}.jpg", cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())
                file.writestr(f"rgbd/{number}.depth", lzfse.compress(depth_m.tobytes()))
                file.writestr(f"rgbd/{number}.conf", lzfse.compress(np.full(depth_m.shape, 2, np.uint8).tobytes()))
        return path

    def stray_scanner(self, folder):
        (folder / "depth").mkdir(parents=True)
        np.savetxt(folder / "camera_matrix.csv", self.camera.matrix, delimiter=", ")
        write_h264(folder / "rgb.mp4", self.rgb, (480, 360), Fraction(60))
        lines = ["timestamp, frame, x, y, z, qx, qy, qz, qw"]
        for number, pose in enumerate(ROOM_FROM_WORLD @ np.array(self.poses)):
            values = *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()
            lines.append(", ".join(map(str, (5000 + self.times_s[number], f"{number:06}", *values))))
            cv2.imwrite(str(folder / "depth" / f"{number:06}.png"), self.depth_mm[number])
        (folder / "odometry.csv").write_text("\n".join(lines) + "\n")
        return folder


def seen_in(shot, points_m):
    pixels, ahead_m = shot.pixels_of(points_m)
    return Seen(pixels, ahead_m - ahead_m.mean(), spread(pixels) * ahead_m.mean() / shot.lens.focal_px, True)
