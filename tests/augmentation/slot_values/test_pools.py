import pytest
from corpus_helpers import parse_utterance

from c2c_jax.augmentation.slot_values.pools import find_connected_components, find_pools


def pools(values_by_role):
    """Roles are written `slot` or `intent/slot`."""
    utterances = [
        parse_utterance(
            f"w{index} [{value}]({role.split('/')[-1]})", role.rpartition("/")[0] or None
        )
        for role, values in values_by_role.items()
        for index, value in enumerate(values.split())
    ]
    return find_pools(utterances)


@pytest.mark.parametrize(
    ("roles", "name"),
    [
        ({"from.city_name": "oslo", "to.city_name": "rome oslo"}, "city name"),
        ({"departureCity": "oslo bath", "arrivalCity": "rome Oslo"}, "city"),
        ({"origin": "oslo rome bath kiev", "destination": "rome bath oslo lima"}, "origin"),
        ({"call/person": "ann bo cy", "text/person": "di ed"}, "person"),
    ],
)
def test_roles_of_one_kind_share_a_pool(roles, name):
    assert [pool.name for pool in pools(roles)] == [name]


@pytest.mark.parametrize(
    "roles",
    [
        {"to.city_name": "washington rome", "to.state_name": "washington ohio"},
        {"city.from": "oslo", "account.from": "savings"},
        {"shop_name": "boots aldi", "shop_type": "boots chemist"},
        {"alarm.name": "gym", "contact.name": "ann"},
        {"flight_time": "schedule", "departure_time": "noon"},
        {
            "rate/thing": "book book novel novel book novel",
            "find/thing": "film show song game film",
        },
    ],
)
def test_other_slots_do_not(roles):
    assert len(pools(roles)) == 2


def test_prefixes_that_are_roles_of_one_field_are_roles_of_the_others():
    roles = {"from.city": "oslo", "to.city": "oslo", "from.code": "osl", "to.code": "fco"}
    assert [pool.name for pool in pools(roles)] == ["city", "code"]


def test_novelty_is_the_share_of_values_seen_once_and_ignores_copied_rows():
    (pool,) = pools({"size": "big BIG big tiny"})
    assert pool.novelty == 1 / 4
    assert find_pools([parse_utterance("[big](size)")] * 5)[0].novelty == 1


def test_edges_join_items_through_chains_and_keep_their_order():
    assert find_connected_components("abcde", [(4, 2), (3, 1), (2, 0)]) == [
        ["a", "c", "e"],
        ["b", "d"],
    ]


def test_a_use_is_compared_with_all_the_uses_joined_so_far():
    # Only together do the first two repeat their values, which the third then avoids.
    roles = {"a/x": "p q r s t", "b/x": "p q r s t", "c/x": "u v w y"}
    assert [len(pool.roles) for pool in pools(roles)] == [2, 1]


def test_a_small_slot_that_a_large_one_contains_is_not_merged_with_it():
    markup = [f"[{n}](rating)" for n in range(5)] + [f"at [{n}](time)" for n in range(99)]
    assert len(find_pools(map(parse_utterance, markup))) == 2
