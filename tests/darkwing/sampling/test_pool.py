import re

import numpy as np
import polars as pl
import pytest

import pilz
from pilz.codegen import nodes
from pilz.darkwing.sampling.budget import Budget, plan_budget
from pilz.darkwing.sampling.pool import Pool
from pilz.darkwing.splits.plan import plan_split
from pilz.darkwing.splits.table import LabelledTable, Query
from pilz.darkwing.targets.column import classes_to_learn, count_labels
from pilz.learn.sampler import Region
from pilz.model.conditions import Range, Step
from pilz.model.training.split import Role
from pilz.workflows.preparation.candidates import candidates
from pilz.workflows.session.run import started
from tests.support import tables


def below(feature, value):
    return Step(condition=((Range(feature=feature, high=value),),), holds=True)


RARE = Region((below("x", 0.01),))
OVERLAPPING = Region((below("x", 0.04), Step(condition=below("z", 0.5).condition, holds=False)))


@pytest.fixture
def opened(everywhere):
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 60_000))
    frame = pl.DataFrame(
        {"id": np.arange(len(x)), "x": x, "z": z, "y": tables.labels(np.where(x < 0.04, -0.5, -5))}
    )
    frame = frame.with_columns(pl.when(pl.col("id") % 10 > 0).then("z"))
    everywhere.write(frame, "y", train={"pool_rows": 8000, "max_eval_fit": 400, "refills": 2})
    with started(everywhere.job, {}) as run, run.connect(run.job.source) as engine:
        relation = engine.relation(run.job.source, "source")
        classes = classes_to_learn(count_labels(engine, relation, "y"), run.job.target)
        columns = candidates(relation, run.job, None, {}).columns
        roles = plan_split(engine, relation, classes, columns, run.job, 0)
        yield frame, LabelledTable(engine, relation, classes, roles, columns), run.job.train


def assert_head_of_the_order(pool, table, region):
    held = pool.draws[region.holds(pool.rows.values) & (pool.rows.label == 0)]
    query = Query(table)
    wanted = nodes.all_of(
        [nodes.equal(nodes.name(query.label), nodes.whole(0)), *query.inside([region])]
    )
    head = (
        query.pipeline.select([nodes.name(query.draw)], wanted)
        .order_by(nodes.name(query.draw))
        .limit(len(held))
    )
    assert sorted(held) == table.engine.scan(query.pipeline.finish(head)).to_series().to_list()
    return len(held)


def test_a_nodes_rows_are_the_head_of_the_engines_order_and_weigh_as_the_table(opened):
    frame, table, settings = opened
    pool = Pool(table, plan_budget(table, settings), settings)
    before = assert_head_of_the_order(pool, table, RARE)
    pool.refill(1, [RARE])
    assert assert_head_of_the_order(pool, table, RARE) > 5 * before
    held = len(pool.rows)
    pool.refill(1, [OVERLAPPING])
    rows, whole = pool.rows, {name: frame[name] for name in ("x", "z")}
    assert held + 200 < len(rows) <= settings.pool_rows and len(set(pool.draws)) == len(rows)
    for region in (Region(), RARE, OVERLAPPING):
        weighed = np.bincount(rows.label, rows.weight * region.holds(rows.values))
        assert weighed == pytest.approx(np.bincount(frame["y"], region.holds(whole)), rel=0.08)


def test_a_fetch_that_overflows_still_gives_the_head(opened):
    _, table, settings = opened
    pool = Pool(table, Budget(np.full((2, len(Role)), 0.5), 1000, 1000, 0), settings)
    assert len(pool.rows) == 1000 and assert_head_of_the_order(pool, table, Region()) > 900
    assert pool.rows.weight.sum() == pytest.approx(60_000, rel=0.12)


def test_without_pool_or_seed_every_node_sends_the_two_literal_queries(everywhere):
    log, settings = (
        everywhere.folder / "log.sql",
        {"seed": None, "pool_rows": 0, "n_trees": 1, "max_depth": 2, "max_eval_fit": 300},
    )
    model = pilz.train(everywhere.write(tables.customers(3000), train=settings).job, log_sql=log)
    sent = [
        s
        for s in log.read_text().split(";\n\n")
        if re.search(r"ORDER BY (RANDOM|RAND|randCanonical)\(\) LIMIT 300$", s)
    ]
    assert len(sent) >= 6 and len(sent) == 2 * sum(
        'label" <> 1' in s.replace("`", '"') for s in sent
    )
    assert model.summary.classes["1"].roc_auc > 0.65


def test_training_refills_a_thin_node_within_the_budget(project):
    x = np.random.default_rng(0).random(200_000)
    frame = pl.DataFrame(
        {"id": np.arange(len(x)), "x": x, "y": tables.labels(np.where(x < 0.01, 0, -7))}
    )
    project.write(frame, "y", train={"pool_rows": 10_000})
    with_refills, without = (pilz.train(project.job, train={"refills": n}) for n in (3, 0))
    assert without.scans < with_refills.scans <= without.scans + 3
    assert with_refills.rows_fetched < 10_200
    assert with_refills.predict(pl.DataFrame({"x": [0.005]}))["probability"][0] == pytest.approx(
        0.5, abs=0.05
    )
