"""Random nodes, each run on states that differ only in fields reported as unread."""

import os
import random
import re
from dataclasses import replace

from redraft.review.reads import analyse
from tests.support.reads import counterexample, load

NODES = int(os.environ.get("REDRAFT_READS_NODES", "600"))

PRELUDE = """
import asyncio, contextlib, copy, functools, json
from redraft.types import Command

def same(x): return x
def last(*args): return args[-1]
def pick(s, key='a'): return s.get(key, 0)
def put(s, **values):
    s.update(values)
    return s
def bare(f): return lambda *args, **kwargs: f(*args, **kwargs)
def total(s): return sum(s.values())
def give(x): yield x
async def later(x): return x
class Tools:
    def read(self, s, key): return pick(s, key)
    def __call__(self, s): return s
tools, pick_c, stash = Tools(), functools.partial(pick, key='c'), []
"""
START = "t, n, k, keys, box = s, 0, 'a', ['a'], {'s': {}}\nf = lambda: 0\n"

# $S is the state or a dict like it, $N a number, $K a key, $R a result and $B a block.
LEAVES = {"S": ["s", "t"], "N": ["1", "2", "n"], "K": ["'a'", "'b'", "'c'", "k"], "B": ["n += $N"]}
RULES = {
    "S": """s; t; dict($S); $S.copy(); copy.copy($S); {**$S, $K: $N}; {$K: $N, **$S}; ($S | {$K: $N})
        {**$S, **$S}; dict($S, b=$N); same($S); last(0, $S); bare(same)(x=$S); tools($S); put($S, c=$N)
        ($S if $N else $S); ($S, 0)[0]; [0, $S][-1]; {'s': $S}['s']; box['s']; box.get('t', $S); {$K: $N}
        (lambda: $S)(); (lambda x=$S: x)(); last(*[$S]); same(**{'x': $S})""",
    "N": """$S[$K]; $S.get($K, $N); ($K in $S); pick($S); pick($S, $K); pick(key=$K, s=$S); pick_c($S)
        tools.read($S, $K); bare(pick)($S, $K); ($N + $N); ($N and $N); ($N or $N); ($N < $N < $N); f()
        sum(pick(t, x) for x in keys); sum([pick(t, x) for x in ('a', 'b')]); $S.pop($K, 0)
        $S.setdefault($K, $N); max(map(lambda x: pick(t, $K) + x, [1])); len(f'{pick(t, k)}')""",
    "K": "'a'; 'b'; 'c'; 'd'; k; keys[0]; keys[-1]; ($K if $N else $K); ('' + $K); ('a', 'd')[1]",
    "R": "$S; $S; {'x': $N}; {$K: $N, 'x': n}; Command(update=$S, goto=str($N)); None",
    "B": """t = $S; n = $N; k = $K; s, t = t, s; t[$K] = $N; $S.update({$K: $N}); t |= {$K: $N}; del t[$K]
        box['s'] = $S; box.update(t=$S); keys = [$K, $K]; f = lambda: $N; n += $N; $B|$B; $B|$B
        if $N:>$B<else:>$B<; if $N:>return $R<; for k in ('b', 'c'):>$B<; for _ in range(2):>$B<
        for t in ($S, $S):>$B|if $N: break<; try:>$B|n = 1 // $N|$B<except Exception:>$B<
        try:>$B<finally:>$B<; with contextlib.suppress(KeyError):>$B|$B<; t = await later($S)
        match $S:>case {'b': 1, 'c': n}:>$B<case {'a': n, **t}:>$B<<
        def g():>nonlocal t, k|t, k = $S, $K<g()""",
}
LEAKS = {
    "S": "next(give($S)); list([$S])[0]; ($S or $S); (stash.append($S) or stash.pop()); [x for x in [$S]][0]",
    "N": """total($S); len($S); len(json.dumps($S)); (not $S); ($S == $S); sum(map($S.get, 'd', [0]))
        len(str(box))""",
    "K": "chr(100); min(t, default='a'); 'abcd'[n % 4]",
    "R": "{'x': $S}; {'x': str($S)}",
    "B": "keys.append($K); keys[0] = $K; keys += ['d']; t.clear(); t.update($S); t.update(zip('d', [$N]))",
}


def expand(rng, symbol, depth):
    if depth <= 0 and symbol in LEAVES:
        choices = LEAVES[symbol]
    else:
        choices = re.split(r"; |\n +", (LEAKS if rng.random() < 0.03 else RULES)[symbol])
    template = rng.choice(choices)
    if symbol == "B":
        template = re.sub(r"(?<! )<", "\v", template.replace(":>", ":\t")).replace("$B|", "$B\n")
        template = re.sub(r"(?<! )\|", "\n", template)
    return re.sub(r"\$(\w)", lambda match: expand(rng, match[1], depth - rng.randint(1, 2)), template)


def generate(rng):
    """In a block, `:>` indents, `<` dedents and `|` starts a line."""
    text = START + "\n".join(expand(rng, "B", 3) for _ in range(rng.randint(1, 3)))
    text += f"\nreturn {expand(rng, 'R', 3)}"
    lines, depth = [f"{'async ' * ('await' in text)}def node(s):"], 1
    for line, end in re.findall(r"([^\t\v\n]*)([\t\v\n]|$)", text):
        lines += [" " * depth + line] if line else []
        depth += {"\t": 1, "\v": -1}.get(end, 0)
    return "\n".join(lines)


def narrow_nodes(count):
    names = vars(load(PRELUDE))
    for seed in range(count):
        rng = random.Random(seed)
        source = generate(rng)
        node = load(source, **names).node
        reads = analyse(node)
        assert "could not be analysed" not in reads.why and "unknown instruction" not in reads.why, source
        if reads.fields is not None:
            yield source, node, reads, rng


def test_unread_fields_never_change_the_result():
    checked = 0
    for source, node, reads, rng in narrow_nodes(NODES):
        assert counterexample(node, reads, rng) is None, f"{reads}\n{source}"
        checked += 1
    assert checked > NODES / 2


def test_the_check_notices_a_missed_read_or_assignment():
    missed_reads = missed_assignments = 0
    for _, node, reads, rng in narrow_nodes(100):
        missed_reads += bool(counterexample(node, replace(reads, fields=reads.fields - {"b"}), rng))
        missed_assignments += bool(counterexample(node, replace(reads, assigned=reads.fields), rng))
    assert missed_reads >= 5
    assert missed_assignments >= 5
