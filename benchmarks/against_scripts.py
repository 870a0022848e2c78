"""crackqa beside the hand-written scripts: medians of alternating whole-process runs."""

import shutil
import sys
from pathlib import Path
from statistics import median

from timing import CRACKQA, Run, parser, timed
from workloads import as_new_model, exports, image_set

ROWS = {
    "500 at 160x160": ("small", "none"),
    "10,000 at 160x160": ("many", "none"),
    "500 at 1920x1080": ("hd", "none"),
    "500 again, only a threshold changed": ("small", "scores"),
    "500 at 1920x1080, new model": ("hd", "pictures"),
}


def run_crackqa(work: Path, checkpoint: Path, data: Path, cached: str, turn: int) -> Run:
    config = work / "turn.toml"
    config.write_text(f"[thresholds]\nrecall = {0.9 + turn / 1000}" if cached == "scores" else "")
    if cached == "pictures":
        checkpoint = as_new_model(checkpoint, work / "new-model", turn)
    options = ["--no-cache"] if cached == "none" else []
    return timed(work, *CRACKQA, "run", checkpoint, data, "--config", config, *options)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--yardsticks", type=Path, default=Path(__file__).with_name("yardsticks"))
    options.add_argument(
        "--plain", action="store_true", help="time the plain script too, once; it needs 11 GB"
    )
    given = options.parse_args()
    work, scripts = given.work, given.yardsticks.resolve()
    saved_model = exports(work, given.checkpoint) / "saved"
    print(
        "| Workload | plain | tf.data | crackqa | Against tf.data | Against its quickest run "
        "| Peak memory |\n|---|---|---|---|---|---|---|"
    )
    for row, (name, cached) in ROWS.items():
        if given.only not in row:
            continue
        data = image_set(work, name)
        shutil.rmtree(work / "cache", ignore_errors=True)
        run_crackqa(work, given.checkpoint, data, cached, 0)  # fills the cache, and the system's
        theirs, ours, plain = [], [], ""
        for turn in range(1, given.repeats + 1):
            theirs.append(
                timed(
                    work,
                    sys.executable,
                    scripts / "tfdata_script.py",
                    saved_model,
                    data,
                    "out",
                    exits=(0,),
                ).seconds
            )
            ours.append(run_crackqa(work, given.checkpoint, data, cached, turn))
        if given.plain and cached == "none":
            once = timed(
                work,
                sys.executable,
                scripts / "plain_script.py",
                given.checkpoint,
                data,
                "out",
                exits=(0,),
            )
            plain = f"{once.seconds:.1f} s"
        seconds, memory = median(run.seconds for run in ours), max(run.megabytes for run in ours)
        # The script's runs fall into a quick and a slow group, so its median alone can flatter us.
        ratios = " | ".join(f"{pick(theirs) / seconds:.2f}x" for pick in (median, min))
        print(
            f"| {row} | {plain} | {median(theirs):.1f} s | {seconds:.1f} s | {ratios} | "
            f"{memory:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
