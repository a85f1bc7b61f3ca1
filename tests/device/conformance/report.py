"""Known failures, the summary, and the support table."""

from collections import Counter, defaultdict
from pathlib import Path

from conformance.catalog import DTYPES, MODULES
from conformance.judge import PASSING

KNOWN_FAILURES = Path(__file__).with_name("known_failures.txt")


def read_known_failures(path=KNOWN_FAILURES):
    """Map (name, dtype) to the reason."""
    known = {}
    for line in path.read_text().splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        name, dtypes, reason = (part.strip() for part in line.split("|", 2))
        dtypes = DTYPES if dtypes == "all" else dtypes.split()
        if not reason or not set(dtypes) <= set(DTYPES):
            raise ValueError(f"{path.name}: expected 'name | dtypes | reason', not {line!r}")
        known |= {(name, dtype): reason for dtype in dtypes}
    return known


def surprise(outcome, known):
    """Why this outcome fails the run, or None. Without all samples, a pass proves nothing."""
    key = outcome.name, outcome.dtype
    listed = key in known
    expected = "rounding" if listed and known[key].startswith("Rounding:") else "raises"
    if outcome.failed and not (listed and outcome.status == expected):
        return f"{outcome.status}, {outcome.failures} of {outcome.trials}: {outcome.detail}"
    # Another driver rounds differently, and the list is lavapipe's.
    comparable = expected == "raises" or "llvmpipe" in outcome.platform
    if listed and comparable and outcome.most_samples is None and outcome.status in PASSING:
        return f"passes now, so take it out of {KNOWN_FAILURES.name}"
    return None


def _share(count, total):
    return f"{count} ({count / total:.1%})" if total else "-"


def summary_table(outcomes):
    lines = [
        "| Database | dtype | Entries | Pass | Pass with no fallback |",
        "| --- | --- | --- | --- | --- |",
    ]
    for database in ("OpInfo", "ModuleInfo"):
        for dtype in DTYPES:
            group = [
                outcome
                for outcome in outcomes
                if outcome.dtype == dtype
                and outcome.status != "untested"
                and (outcome.name in MODULES) == (database == "ModuleInfo")
            ]
            if not group:
                continue
            passed = sum(not outcome.failed for outcome in group)
            native = sum(outcome.status == "native" for outcome in group)
            cells = len(group), _share(passed, len(group)), _share(native, len(group))
            lines.append(f"| {database} | {dtype} | {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def _entry_table(outcomes, known):
    rows = defaultdict(dict)
    for outcome in outcomes:
        rows[outcome.name][outcome.dtype] = outcome
    lines = [f"| Entry | {' | '.join(DTYPES)} | Note |", "| --- " * (len(DTYPES) + 2) + "|"]
    for name, row in sorted(rows.items()):
        words = {dtype: "**failing**" if o.failed else o.status for dtype, o in row.items()}
        reasons = {known.get((name, dtype), "") for dtype, o in row.items() if o.failed}
        cells = [f"`{name.removeprefix('module.')}`", *(words.get(dtype, "") for dtype in DTYPES)]
        lines.append(f"| {' | '.join(cells)} | {' '.join(sorted(reasons)).strip()} |")
    return "\n".join(lines)


def _settings(outcomes):
    runs = defaultdict(Counter)
    for outcome in outcomes:
        if outcome.platform:
            runs[outcome.platform, outcome.most_samples][outcome.dtype] += 1
    return "\n".join(
        f"- {platform}, {f'at most {most} samples an entry' if most else 'every sample'}: "
        + ", ".join(f"{count} entries in {dtype}" for dtype, count in counts.items())
        for (platform, most), counts in runs.items()
    )


def support_page(outcomes, known):
    operators = [outcome for outcome in outcomes if outcome.name not in MODULES]
    modules = [outcome for outcome in outcomes if outcome.name in MODULES]
    return f"""# Operator support

`make conformance` generates this page from PyTorch's OpInfo and ModuleInfo databases.
[Conformance](conformance.md) says what it checks. These results come from:

{_settings(outcomes)}

{summary_table(outcomes)}

| Word | Meaning |
| --- | --- |
| native | every sample gives the CPU's result, on the device |
| fallback | every sample gives the CPU's result, and at least one runs an operator on the CPU |
| **failing** | at least one sample does not |
| untested | the CPU runs none of the samples |
| blank | the CPU does not support the dtype, or the run left it out |

## Modules

{_entry_table(modules, known)}

## Operators

{_entry_table(operators, known)}
"""
