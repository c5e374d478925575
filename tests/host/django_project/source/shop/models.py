from django.db import models
from django.db.backends.signals import connection_created

EDITION = "first"
CONNECTIONS = set()


class Order(models.Model):
    item = models.CharField(max_length=100)

    def __str__(self):
        return self.item


def _keep(connection, **_):
    """Kept, so that none is closed merely by being collected."""
    CONNECTIONS.add(connection)


connection_created.connect(_keep)
