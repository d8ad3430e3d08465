from robostage.twin.hand import ScriptedHand
from robostage.twin.rehearsal import Rehearsal


def rehearse(lab, world, seed=None):
    """Yields the time at each sample, until the hand has demonstrated the task."""
    rehearsal, hand = Rehearsal(lab, world), ScriptedHand(world.truth, seed)
    hand.demonstrate(world.task.script)
    for _ in rehearsal.work(hand):
        yield rehearsal.now_s
        if not hand.busy:
            return
