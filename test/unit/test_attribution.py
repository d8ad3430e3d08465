import time

import pytest

from robostage.camera_host.attribution import doubt, new_movies
from robostage.camera_host.board import Board
from robostage.camera_host.protocol import Wish
from robostage.takes.rolls import Roll

OLD = {"/100CANON/MVI_9998.MP4": 5}
ROLL = Roll(key="0" * 32, serial="012345678901", earlier=OLD, started=True)


def test_one_new_recording_is_the_rolls_even_split_across_folders():
    parts = {"/100CANON/MVI_9999.MP4": 4_290_000_000, "/101CANON/MVI_0001.MP4": 7}
    assert new_movies(ROLL, dict(reversed(parts.items())) | OLD) == list(parts)
    assert not doubt(ROLL, parts | OLD, [])


@pytest.mark.parametrize(
    ("roll", "card", "claimed", "words"),
    [
        (ROLL, OLD | {"/a.MP4": 1, "/b.MP4": 1}, [], "something else"),
        (ROLL, OLD | {"/a.MP4": 1}, [("/a.MP4", 1)], "something else"),
        (ROLL, {"/a.MP4": 1}, [], "card has been changed"),
        (ROLL, {"/100CANON/MVI_9998.MP4": 6}, [], "card has been changed"),
        (ROLL.but(started=False), OLD | {"/a.MP4": 1}, [], "never seen to start"),
    ],
)
def test_anything_else_is_doubted(roll, card, claimed, words):
    assert words in doubt(roll, card, claimed)


def test_a_host_lets_its_cameras_roll_for_two_minutes_without_the_pc(monkeypatch):
    board, now_s = Board(), time.monotonic()
    board.wish = Wish(owner="pc", key=ROLL.key)
    for later_s, caller, rolls in (100, "pc", True), (219, "doctor", True), (221, "doctor", False):
        monkeypatch.setattr(time, "monotonic", lambda later_s=later_s: now_s + later_s)
        board.hear(caller)
        assert board.may_roll(ROLL.key) == rolls
