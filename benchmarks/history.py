"""What the history costs, and what it keeps. docs/history.md has the results.

cost     `demo`'s throughput with and without recording; run it on an idle machine
search   searches and Monitor over 10 million results, which take about 6 GB in the temporary folder
kills    20 kills of a front end under load: the verdicts and flags that are found afterwards

Each runs on SQLite and on PostgreSQL. They need Linux, Redis, PostgreSQL and the test extra.
"""

from contextlib import ExitStack
from importlib import import_module

from parts import bench
from support.databases import Postgres

PARTS = ("cost", "search", "kills")
DATABASES = ("sqlite", "postgresql")


def main() -> None:
    options = bench.parser(__doc__, needs_data=False)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated")
    options.add_argument("--database", action="append", choices=DATABASES, help="may be repeated")
    options.add_argument("--device", default="cpu")
    arguments = options.parse_args()
    figures = {}
    for part in arguments.part or PARTS:
        for database in arguments.database or DATABASES:
            with ExitStack() as stack:
                url = stack.enter_context(Postgres()).new_database() if database == "postgresql" else None
                found = import_module(f"parts.history.{part}").run(arguments, url)
            bench.say(f"{part}, {database}", found)
            figures.setdefault(part, {})[database] = found
    bench.finish(figures)


if __name__ == "__main__":
    main()
