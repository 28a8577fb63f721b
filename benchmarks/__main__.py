"""Run benchmarks by name, or all of them, and print a table for each."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

import pandas as pd

SUPPORT = ("__main__", "harness", "coverage_designs", "corpora")


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [each.name for each in modules if each.name not in SUPPORT]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument(
        "--data", type=Path, required=True, help="folder with cases/, data/ and reference/"
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the code")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    for name in arguments.names or known:
        rows = import_module(f"benchmarks.{name}").run(arguments.data, arguments.quick)
        table = pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.4g}".format)
        print(f"\n{name}\n{table}", flush=True)


if __name__ == "__main__":
    main()
