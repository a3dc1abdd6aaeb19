"""python -m benchmarks [WORKLOAD ...] [--rounds N] [--scale | --calls | --inbox | --replay] [--out FOLDER]"""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from benchmarks import calls, compare, inbox, long_threads, peers, repeats, replay, scale
from benchmarks.cases import CASES
from benchmarks.database import temporary_database

REPORTS = {
    "calls": (calls.report, "what recording calls costs"),
    "scale": (scale.report, "growth, many threads and memory"),
    "inbox": (inbox.report, "the inbox's pages"),
    "replay": (lambda rounds: replay.report(), "replaying 1,000 threads"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time Redraft beside LangGraph. See docs/performance.md."
    )
    parser.add_argument(
        "workloads",
        nargs="*",
        help=f"any of {', '.join(CASES)} (default: all, and the loop on Burr and pydantic-graph too)",
    )
    parser.add_argument("--rounds", type=int, default=7, help="how often each side runs (default: 7)")
    other = parser.add_mutually_exclusive_group()
    for name, (_, what) in REPORTS.items():
        other.add_argument(
            f"--{name}", action="store_const", const=name, dest="report", help=f"measure {what} instead"
        )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("build/bench"),
        help="where the table and chart go (default: build/bench)",
    )
    args = parser.parse_args()
    if unknown := set(args.workloads) - CASES.keys():
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}. Choose from: {', '.join(CASES)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.report and args.workloads:
        parser.error(f"--{args.report} has workloads of its own, so name none")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {args.out}: {error.strerror}")
    if args.report:
        print(text := REPORTS[args.report][0](args.rounds))
        (args.out / f"{args.report}.md").write_text(text + "\n")
        return
    names, results = list(dict.fromkeys(args.workloads or CASES)), []
    with ExitStack() as stack:
        if "loop_postgres" in names and "REDRAFT_BENCH_POSTGRES" not in os.environ:
            os.environ["REDRAFT_BENCH_POSTGRES"] = stack.enter_context(temporary_database())
        print(compare.LEGEND, compare.HEADER, sep="\n\n")
        for result in compare.compare(names, args.rounds):
            print(compare.row(result), flush=True)
            results.append(result)
    rest = [compare.summary(results)]
    if not args.workloads:
        rest += peers.report(args.rounds), repeats.report(), long_threads.report()
    rest = list(filter(None, rest))
    print("\n" + "\n\n".join(rest))
    table = "\n".join([compare.HEADER, *map(compare.row, results)])
    (args.out / "results.md").write_text("\n\n".join([compare.LEGEND, table, *rest]) + "\n")
    (args.out / "results.svg").write_text(compare.chart(results))
    print(f"\nWrote results.md and results.svg to {args.out}.")


main()
