"""The shipped tuning table."""

import json
from dataclasses import replace

import pytest
from peers.descriptors import descriptor
from peers.surveys import NAMED

from soldx import SM, Arrangement, BatchesPerBlock, Block, Function, Job, Precision, Size
from soldx._plan import table
from soldx._plan.candidates import candidates
from soldx._plan.choose import TRUST, choose, choose_for_batch
from soldx._plan.estimate import MAX_FEW, cycles
from soldx._plan.model import PlanRequest

from ..support.running import request_of

pytestmark = pytest.mark.host

PLANS = table.read(table.path_for(900))["plans"]


def test_every_entry_is_still_a_candidate_and_is_chosen():
    chosen = {}
    for case in {case for cases in NAMED.values() for case in cases}:
        solver = descriptor(case)
        embedded = PlanRequest.for_execute((solver + Block())._spec, solver._spec.architecture)
        batched = [request_of(solver, by_rows) for by_rows in (True, False)]
        for request in embedded, *batched, *(replace(s, is_for_few=True) for s in batched):
            if table.exact(request):
                group = chosen.setdefault(table.group_of(request), {})
                group[table.sizes_of(request)] = choose(request).label
    assert chosen == PLANS


def test_suggestions_come_from_the_table():
    block = Size(16) + Function("potrf") + Block()
    suggested = block + BatchesPerBlock(block.suggested_batches_per_block)
    assert suggested.plan.label == PLANS["potrf float32 execute"]["16 16 1"]


def test_rows_and_columns_have_their_own_entries():
    rows = Size(64) + Function("potrf") + Arrangement("row_major")
    assert rows.plan.label == PLANS["potrf float32 rows"]["64 64 1"]


def test_an_unknown_format_is_refused(tmp_path):
    (path := tmp_path / "table.json").write_text(json.dumps({"format": 2, "plans": {}}))
    with pytest.raises(ValueError, match="has format 2"):
        table.read(path)


@pytest.mark.parametrize("sm", [750, 800, 890, 1200])
def test_other_gpus_borrow_from_the_h100_where_the_estimate_agrees(sm):
    borrowed = 0
    for n in 8, 24, 32, 64:
        for precision in "f32", "f64":
            request = request_of(Size(n) + Precision(precision) + Function("potrf") + SM(sm))
            plan, estimated = choose(request), candidates(request)[0]
            assert cycles(request, plan) <= TRUST * cycles(request, estimated)
            on_h100 = PLANS[table.group_of(request)].get(table.sizes_of(request))
            borrowed += plan.label == on_h100 and plan != estimated
    assert borrowed


def test_a_close_size_borrows_a_winner_that_the_estimate_doubts():
    request = request_of(Size(41) + Function("gesv_partial_pivot"), by_rows=False)
    plan = choose(request)
    assert plan.label == PLANS["gesv_partial_pivot float32 columns"]["48 48 1"]
    assert cycles(request, plan) > TRUST * cycles(request, candidates(request)[0])


def test_rows_borrow_a_winner_by_columns():
    request = request_of(Size(40) + Function("heev"), by_rows=True)
    assert not table.exact(request)
    assert choose(request).label == PLANS["heev/no_vectors float32 columns"]["40 40 1"]


def test_a_small_batch_has_a_plan_of_its_own_unless_the_execution_is_stated():
    solver = Size(32) + Function("potrf")
    free, stated = request_of(solver, by_rows=False), request_of(solver + Block(), by_rows=False)
    for_few = PLANS["potrf float32 few columns"]["32 32 1"]
    assert [choose_for_batch(free, batch).label for batch in (1, MAX_FEW)] == [for_few] * 2
    assert choose_for_batch(free, MAX_FEW + 1) == choose(free) != choose_for_batch(free, 1)
    assert choose_for_batch(stated, 1) == choose(stated)


def test_a_small_batch_borrows_only_from_plans_that_were_timed_on_one():
    similar = request_of(Size(27) + Function("potrf"), by_rows=True)
    assert choose_for_batch(similar, 1).label == PLANS["potrf float32 few columns"]["32 32 1"]
    untimed = request_of(Size(32) + Function("trsm") + Precision("f64"))
    assert choose_for_batch(untimed, 1) == choose(untimed)


def test_a_small_batch_borrows_the_team_of_rows_that_are_longer():
    request = request_of(Size(40) + Function("heev") + Job("overwrite_vectors"))
    assert choose_for_batch(request, 1).label.startswith("rows(team=64, held=40")
    assert choose(request).schedule.team < 32


def with_vectors(function, n):
    job = Job("all_vectors" if function == "gesvd" else "overwrite_vectors")
    return request_of(Size(n) + Function(function) + job, by_rows=True)


def test_a_long_routine_borrows_the_nearest_size_whichever_way_it_lies():
    by_columns = PLANS["gesvd/all_vectors/all_vectors float32 columns"]
    assert choose(with_vectors("gesvd", 46)).label == by_columns["48 48 1"]


def test_a_smaller_winner_is_borrowed_while_its_tile_has_room():
    by_columns = PLANS["gesvd/all_vectors/all_vectors float32 columns"]
    assert choose(with_vectors("gesvd", 52)).label == by_columns["49 49 1"]
    assert choose(with_vectors("gesvd", 54)).label == by_columns["56 56 1"]


def test_a_borrowed_parameter_follows_the_order():
    winner = PLANS["heev/overwrite_vectors float32 columns"]["19 19 1"]
    assert choose(with_vectors("heev", 18)).label == winner.replace("held=19", "held=18")
