"""`--gpu-pool fit` on the stand-in driver, whose own account is the judge."""

import pytest

from support import MIB

STORAGE = "cuda:0/storage/global"


def storage_allocations(run):
    """Each plain tensor is one call to the driver."""
    tensors = [scope for scope in run.report["scopes"] if scope["role"] == "tensor"]
    return run.count("malloc") - sum(scope["allocations"] for scope in tensors)


def assert_bounded(run, card=0, in_flight=0):
    assert 0 <= max(run.held(card)) - run.device(card)["peak_held_bytes"] <= in_flight
    assert max(run.held(card)) <= 3 * run.device(card)["peak_bytes"]
    assert run.failed == []


@pytest.mark.parametrize("lengths", ["random", "rising", "long-tailed"])
def test_it_holds_little_and_seldom_asks_the_driver(gpu, lengths):
    run = gpu.fit("requests", lengths)
    assert_bounded(run)
    assert storage_allocations(run) <= 100
    assert run.count("free") == 2000  # the inputs alone
    assert run.device()["peak_bytes"] <= 40 * MIB  # what was asked for, not what was given
    assert run.kinds == []
    assert run.report["gpu_pool"] == "fit" and "GPU pool fit" in run.stderr


def test_lengths_that_rise_just_past_a_power_of_two_are_its_worst_case(gpu):
    run = gpu.fit("requests", "rising", 2000, 1030)
    assert max(run.held()) <= 4 * run.device()["peak_bytes"]
    assert storage_allocations(run) <= 100


def test_it_works_where_calls_are_not_seen(gpu):
    run = gpu.fit("requests", TVMEM_OPERATORS="off")
    assert_bounded(run)
    assert storage_allocations(run) <= 100


@pytest.mark.parametrize("longest", [2048, 16000, 24000])
def test_a_small_card_fails_no_request(gpu, longest):
    case = ["requests", "random", 1000, longest]
    assert gpu.stock(*case, mib=512).failed
    assert gpu.fit(*case, mib=512).failed == []


def test_a_request_that_just_fits_is_served_after_short_ones(gpu):
    assert 51 not in gpu.stock("leap", mib=512).failed
    assert gpu.fit("leap", mib=512).failed == []


def test_the_pool_makes_way_for_a_tensor(gpu):
    run = gpu.fit("tensor_beside_pool", 1000, mib=1024)
    assert run.failed == [] and run.count("refuse") == 0


def test_rounding_costs_at_most_a_sixteenth_of_the_card(gpu):
    spare = 512 - 41 * 6  # beside the outputs and one that the VM keeps, each of three steps
    assert gpu.fit("keeps_outputs", spare - 512 // 16, mib=512).failed == []
    message = gpu.fit("keeps_outputs", spare, mib=512).message("allocation-failed")
    assert "lost to rounding by --gpu-pool fit" in message and "--gpu-pool tvm" in message


def test_threads_do_not_take_each_others_room(gpu):
    assert gpu.stock("crowd", mib=256).failed
    assert gpu.fit("crowd", mib=256).failed == []


def test_a_request_on_one_card_does_not_empty_the_pool_of_another(gpu):
    def blocks_freed(other):
        run = gpu.fit("tensor_during_request", other, mib=1024)
        assert run.count("refuse") == 0
        return run.count("free") - 52  # the plain tensors

    assert blocks_freed(other=0) > 0
    assert blocks_freed(other=1) == 0


def test_a_refused_size_is_asked_for_again_exactly(gpu):
    run = gpu.fit("leap", mib=512, STANDIN_CUDA_BOASTS=1)
    assert run.count("refuse") > 0
    assert run.device()["held_bytes"] == run.held()[-1]
    refused, served = next(
        (call[2], next(later[2] for later in run.calls[at:] if later[0] == "malloc"))
        for at, call in enumerate(run.calls)
        if call[0] == "refuse"
    )
    assert (refused, served) == (128 * MIB, 125 * MIB - 4096)


@pytest.mark.parametrize("case", ["fixed_shapes", "stateful", "captured"])
def test_fixed_shapes_make_the_same_driver_calls(gpu, case):
    stock = gpu.stock(case)
    assert gpu.fit(case).calls == stock.calls
    assert stock.count("replay") == (29 if case == "captured" else 0)


def test_a_captured_graph_goes_on_beside_a_dynamic_model(gpu):
    run = gpu.fit("captured", "with a dynamic model")
    assert (run.count("capture"), run.count("replay")) == (1, 29)
    assert storage_allocations(run) < 30


def test_threads_on_two_cards(gpu):
    run = gpu.fit("threads_and_cards")
    for card in range(2):  # the other thread may be in the driver, with a block that is not counted
        assert_bounded(run, card, in_flight=8 * MIB)
    assert storage_allocations(run) <= 100


def test_no_block_passes_between_streams_that_stock_would_keep_apart(gpu):
    assert gpu.stock("streams", "of equal lengths").count("race") > 0  # the driver can tell
    assert gpu.stock("streams").count("race") == 0
    run = gpu.fit("streams")
    assert run.count("race") == 0
    assert storage_allocations(run) <= 100
    assert run.scope(STORAGE)["peak_held_bytes"] <= 2 * 3 * run.scope(STORAGE)["peak_bytes"]


def test_it_starts_again_when_the_program_empties_the_pool(gpu):
    run = gpu.fit("cleared")
    assert_bounded(run)
    assert storage_allocations(run) <= 100
    assert run.held()[-1] < 16 * MIB
