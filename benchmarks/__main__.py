"""``python -m benchmarks [NAME...]`` prints the table of the named benchmarks, or of all. Run it on an idle machine."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # Ratios are per core.

available = [path.stem for path in sorted(Path(__file__).parent.glob("*.py")) if "\ndef rows(" in path.read_text()]
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"Unknown benchmark {', '.join(unknown)}. Choose from: {', '.join(available)}.")
if len(names := sys.argv[1:] or available) > 1:
    # Each gets a process of its own, or its commands would inherit the peak memory of those before it.
    sys.exit(max([subprocess.call([sys.executable, "-m", "benchmarks", name]) != 0 for name in names]))

print(f"\n## {names[0]}\n\n| case | measured | target | |\n| --- | --- | --- | --- |")
for row in import_module(f"benchmarks.{names[0]}").rows():
    target = "" if row.target is None else f"{'≤' if row.at_most else '≥'} {row.target:,g}"
    value = f"{row.value:,.0f}" if row.value >= 1000 else f"{row.value:.3g}"
    print(f"| {row.case} | {value} {row.unit} | {target}{' MISSED' * row.missed} | {row.detail} |", flush=True)
