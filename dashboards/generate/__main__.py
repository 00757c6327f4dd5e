"""Writes the JSON files, into dashboards/ or into the folder that is named."""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import cluster, health, job, node


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    for name, page in {"cluster": cluster, "job": job, "node": node, "health": health}.items():
        text = json.dumps(page.build(), cls=JSONEncoder, indent=2, sort_keys=True)
        (folder / f"{name}.json").write_text(text + "\n")


main()
