from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import OrmQ

from agentserve.web.polled_query import PolledQuery


@pytest.mark.django_db
def test_a_query_is_built_once_and_asks_about_the_present_each_time():
    built = []

    @PolledQuery
    def due(now, key):
        built.append(key)
        return OrmQ.objects.filter(key=key, lock__lte=now).values_list("payload")

    assert due("a") == []
    OrmQ.objects.create(key="a", payload="now", lock=timezone.now())
    OrmQ.objects.create(key="a", payload="later", lock=timezone.now() + timedelta(hours=1))
    assert (due("a"), due("b")) == ([("now",)], [])
    assert built == ["a", "b"]
