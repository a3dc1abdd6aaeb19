from itertools import combinations
from random import Random

from redraft.constants import START
from redraft.server.inbox.layout import lay_out


def test_any_graph_is_drawn_whole_without_overlaps():
    """These have self-loops, cycles and islands, none of which the layout library takes."""
    random = Random(1)
    for _ in range(300):
        names = [START, *(f"node {n}" for n in range(random.randrange(12)))]
        pairs = {(random.choice(names), random.choice(names)) for _ in range(random.randrange(25))}
        picture = lay_out(names, [(*pair, False) for pair in sorted(pairs)])
        assert ([box.name for box in picture.boxes], len(picture.arrows)) == (names, len(pairs))
        for box in picture.boxes:
            assert box.width / 2 <= box.x <= picture.width - box.width / 2
            assert box.height / 2 <= box.y <= picture.height - box.height / 2
        for one, other in combinations(picture.boxes, 2):
            assert one.y != other.y or abs(one.x - other.x) >= (one.width + other.width) / 2
