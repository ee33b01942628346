from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from monitor.mqtt.filters import disjoint, pattern, selector

TOPICS = ["/".join(p) for n in (1, 2, 3, 4) for p in product(["a", "b", "c"], repeat=n)] + ["$S/a"]
LEVELS = st.lists(st.sampled_from(["a", "b", "+"]), max_size=3)
FILTERS = st.builds(
    lambda head, levels, tail: "/".join(head + levels + tail),
    st.sampled_from([[], [], ["$S"]]),
    LEVELS,
    st.sampled_from([[], ["#"]]),
).filter(bool)


@given(st.lists(FILTERS, max_size=5))
def test_each_wanted_topic_matches_exactly_one_subscription(filters):
    cover, wanted = disjoint(filters), pattern(filters).fullmatch
    for topic in TOPICS:
        expected = any(topic_matches_sub(text, topic) for text in filters)
        copies = sum(topic_matches_sub(text, topic) for text in cover)
        assert bool(wanted(topic)) == expected
        assert copies == 1 if expected else copies <= 1


def test_dots_that_the_broker_made_slashes_are_put_back():
    select = selector(["spBv1.0/#", "site.a/+/t.1", "plant/+"])
    assert select("spBv1/0/g/NDATA/n") == select("spBv1.0/g/NDATA/n") == "spBv1.0/g/NDATA/n"
    assert select("site/a/pump/t/1") == "site.a/pump/t.1"
    assert select("plant/a") == "plant/a"


def test_filters_are_widened_only_where_they_overlap():
    assert disjoint(["plant/+", "plant/+/+"]) == {"plant/+", "plant/+/+"}
    assert disjoint(["a/+/x", "a/b/+", "c/#", "c/d"]) == {"a/+/+", "c/#"}
