"""Asks a Prometheus what Grafana would ask it for a dashboard."""

import json
import math
import re
import urllib.error
import urllib.parse

from support.paths import ROOT
from support.prometheus import get

DASHBOARDS = {
    path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("dashboards/*.json"))
}
REFERENCE = re.compile(r"\$\{([\w.]+)(?::(\w+))?\}|\$(\w+)")


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def query_variables(dashboard):
    return [each for each in dashboard["templating"]["list"] if each["type"] == "query"]


def transformation(panel, name):
    return next(step["options"] for step in panel["transformations"] if step["id"] == name)


class Viewer:
    """Looks at the `seconds` before `end`, with `chosen` as the values of the variables."""

    def __init__(self, address, end, seconds, chosen, finest_step=30):
        self._address = address
        self._times = {"start": end - seconds, "end": end}
        self._seconds = seconds
        self._chosen = chosen
        self._finest_step = finest_step

    def options(self, variable):
        query = self._expand(variable["query"])
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return self._ask(f"label/{label}/values", {"match[]": series, **self._times})

    def result(self, panel, target):
        """The series that Prometheus returns for one of a panel's queries."""
        query = {"query": self._expand(target["expr"])}
        if target["instant"]:
            return self._ask("query", {**query, "time": self._times["end"]})["result"]
        step = max(self._seconds / panel["maxDataPoints"], self._finest_step)
        return self._ask("query_range", {**query, **self._times, "step": step})["result"]

    def stat(self, panel):
        """None for unknown."""
        result = self.result(panel, panel["targets"][0])
        assert len(result) <= 1, result
        return float(result[0]["value"][1]) if result else None

    def lines(self, panel):
        """A graph or a heat map, as {legend: latest value}."""
        return {
            _legend(target, series["metric"]): float(series["values"][-1][1])
            for target in panel["targets"]
            for series in self.result(panel, target)
        }

    def rows(self, panel):
        """A table, as {heading: value} for each row: joined on the shared labels, and sorted."""
        targets = panel["targets"]
        frames = [
            [
                {**series["metric"], _field(target, targets): float(series["value"][1])}
                for series in self.result(panel, target)
            ]
            for target in targets
        ]
        if not any(frames):
            return []
        shared = set.intersection(*({key for row in f for key in row} for f in frames if f))
        joined = {}
        for row in (row for frame in frames for row in frame):
            joined.setdefault(tuple(row.get(key) for key in shared), {}).update(row)
        headings = transformation(panel, "organize")["renameByName"]
        rows = [
            {heading: row[field] for field, heading in headings.items() if field in row}
            for row in joined.values()
        ]
        [order] = panel["options"]["sortBy"]
        return sorted(
            rows, key=lambda row: row.get(order["displayName"], math.inf), reverse=order["desc"]
        )

    def _expand(self, query):
        def value(reference):
            if reference[0] == "$__range":
                return f"{round(self._seconds * 1000)}ms"
            assert reference[2] == "regex", reference[0]
            return re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", self._chosen[reference[1]])

        return REFERENCE.sub(value, query)

    def _ask(self, path, parameters):
        try:
            reply = get(self._address, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        return json.loads(reply)["data"]


def _legend(target, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda name: labels[name[1]], target["legendFormat"])


def _field(target, targets):
    return f"Value #{target['refId']}" if len(targets) > 1 else "Value"
