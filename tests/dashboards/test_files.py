"""What can be checked of the dashboards and their deployment without Grafana or Docker."""

import json
import re
import sys
from pathlib import Path, PurePosixPath

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from support.grafana import DASHBOARDS, REFERENCE, panels, query_variables, transformation
from support.paths import ROOT
from support.processes import run
from support.requirements import require_program

DEPLOY = ROOT / "deploy"
BY_UID = {dashboard["uid"]: dashboard for dashboard in DASHBOARDS.values()}

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def values_of(key, tree):
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


def variable_names(dashboard):
    return [variable["name"] for variable in dashboard["templating"]["list"]]


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def test_the_committed_files_are_what_the_generator_writes(tmp_path):
    run([sys.executable, "-m", "dashboards.generate", tmp_path], cwd=ROOT)
    generated = {path.stem: json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert generated == DASHBOARDS, "run `python -m dashboards.generate`"


@each_dashboard
def test_a_dashboard_survives_grafanas_schema(dashboard):
    register_default_plugins()
    again = json.loads(json.dumps(Dashboard.from_json(dashboard), cls=JSONEncoder))
    # The reader gives a panel with no custom settings an empty set of them.
    for defaults in values_of("defaults", again):
        if not defaults.get("custom"):
            defaults.pop("custom", None)
    assert again == dashboard


@each_dashboard
def test_panels_tile_the_grid(dashboard):
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        (y, x)
        for at in places
        for y in range(at["y"], at["y"] + at["h"])
        for x in range(at["x"], at["x"] + at["w"])
    ]
    assert sorted(cells) == [divmod(index, 24) for index in range(len(cells))]
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(places)


@each_dashboard
def test_panels_are_stock_and_explain_themselves(dashboard):
    for panel in panels(dashboard):
        assert panel["type"] in {"stat", "table", "timeseries", "heatmap"}
        assert panel["description"].endswith(".")
        config = panel["fieldConfig"]
        assert config["defaults"]["noValue"]
        if panel["type"] == "table":
            with_units = {
                override["matcher"]["options"]
                for override in config["overrides"]
                if "unit" in values_of("id", override["properties"])
            }
            assert with_units == set(transformation(panel, "organize")["renameByName"].values())
        else:
            assert config["defaults"]["unit"]


@each_dashboard
def test_everything_reads_the_chosen_data_source(dashboard):
    assert variable_names(dashboard)[0] == "datasource"
    targets = [target for panel in panels(dashboard) for target in panel["targets"]]
    for each in [*panels(dashboard), *targets, *query_variables(dashboard)]:
        assert each["datasource"] == {"type": "prometheus", "uid": "${datasource}"}


@each_dashboard
def test_queries_quote_their_variables_and_use_only_earlier_ones(dashboard):
    names = variable_names(dashboard)
    queries = [(query, names) for query in values_of("expr", dashboard)] + [
        (variable["query"], names[: names.index(variable["name"])])
        for variable in query_variables(dashboard)
    ]
    for query, defined in queries:
        for name in defined:
            query = query.replace(f"=~`${{{name}:regex}}`", "")
        assert "$" not in query.replace("[$__range", ""), query


@each_dashboard
def test_links_set_variables_that_exist_to_encoded_values(dashboard):
    for part in [dashboard["links"], *panels(dashboard)]:
        sources = set(variable_names(dashboard))
        if "transformations" in part:
            fields = transformation(part, "filterFieldsByName")["include"]["names"]
            sources |= {f"__data.fields.{field}" for field in fields}
        for legend in values_of("legendFormat", part):
            sources |= {f"__field.labels.{label}" for label in re.findall(r"\{\{(\w+)", legend)}
        for url in values_of("url", part):
            path, _, query = url.partition("?")
            target = BY_UID[path.removeprefix("/d/")]
            datasource, time_range, *settings = query.split("&")
            assert (datasource, time_range) == ("${datasource:queryparam}", "${__url_time_range}")
            for name, value in (setting.split("=") for setting in settings):
                assert name.removeprefix("var-") in variable_names(target), url
                source, encoding, _ = REFERENCE.fullmatch(value).groups()
                assert source in sources and encoding == "percentencode", url


def test_links_lead_from_each_level_to_the_next():
    steps = {
        (name, url.partition("?")[0].removeprefix("/d/mpitrace-"))
        for name, dashboard in DASHBOARDS.items()
        for url in values_of("url", dashboard)
    }
    down = {("cluster", "job"), ("job", "node"), ("cluster", "health"), ("health", "node")}
    assert steps >= down | {("node", "job"), ("job", "cluster")}


def test_alerts_link_to_dashboards_and_variables_that_exist():
    [group] = load("prometheus/alerts.yml")["groups"]
    for rule in group["rules"]:
        path, _, query = rule["annotations"]["dashboard"].partition("?")
        names = variable_names(BY_UID[path.removeprefix("/d/")])
        assert set(re.findall(r"var-(\w+)=", query)) <= set(names)


def test_prometheus_accepts_its_files():
    config = DEPLOY / "prometheus/prometheus.yml"
    run([require_program("promtool"), "check", "config", "--lint-fatal", config])


def test_the_compose_file_joins_its_parts():
    compose = load("compose.yaml")
    services = compose["services"]
    mounts = {}
    for name, service in services.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for source, target, *_ in (volume.split(":") for volume in service["volumes"]):
            assert (DEPLOY / source).is_dir() if "/" in source else source in compose["volumes"]
            mounts[name, target] = (DEPLOY / source).resolve()

    build = services["agent"]["build"]
    [[target]] = values_of("targets", load("prometheus/nodes.yml"))
    host, port = target.split(":")
    assert host in services
    assert f"LISTEN=:{port}" in Path(DEPLOY, build["context"], build["dockerfile"]).read_text()

    assert (mounts["prometheus", "/etc/prometheus"] / "prometheus.yml").is_file()
    [datasource] = load(
        mounts["grafana", "/etc/grafana/provisioning/datasources"] / "mpitrace.yaml"
    )["datasources"]
    assert datasource["url"] == "http://prometheus:9090"
    [scrape] = load("prometheus/prometheus.yml")["scrape_configs"]
    assert datasource["jsonData"]["timeInterval"] == scrape["scrape_interval"]

    provider = load(mounts["grafana", "/etc/grafana/provisioning/dashboards"] / "mpitrace.yaml")
    [folder] = values_of("path", provider)
    assert mounts["grafana", folder] == ROOT / "dashboards"
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert PurePosixPath(home) in {PurePosixPath(folder, f"{name}.json") for name in DASHBOARDS}
