from django.conf import settings
from django.db import models, transaction
from django.db.models import F, Q


def dollars(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"


class Order(models.Model):
    class Status(models.TextChoices):
        PACKING = "packing"
        SHIPPED = "shipped"
        DELIVERED = "delivered"

    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="orders")
    placed = models.DateField()
    status = models.CharField(max_length=20, choices=Status, default=Status.PACKING)
    tracking = models.CharField(max_length=40, blank=True)
    paid_cents = models.PositiveIntegerField()
    refunded_cents = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                condition=Q(refunded_cents__lte=F("paid_cents")), name="refunded_at_most_paid"
            )
        ]

    def __str__(self) -> str:
        return f"Order {self.pk}"

    @property
    def paid(self) -> str:
        return dollars(self.paid_cents)

    @property
    def refundable_cents(self) -> int:
        return self.paid_cents - self.refunded_cents

    @transaction.atomic
    def refund(self, cents: int, **details: object) -> bool:
        """Return False, and change nothing, if less than that is left of what was paid."""
        # One statement checks and adds, so two refunds at once cannot both take the last of it.
        enough = Order.objects.filter(pk=self.pk, refunded_cents__lte=F("paid_cents") - cents)
        if not enough.update(refunded_cents=F("refunded_cents") + cents):
            return False
        Refund.objects.create(order=self, cents=cents, **details)
        return True


class Item(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="items")
    name = models.CharField(max_length=100)
    cents = models.PositiveIntegerField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def price(self) -> str:
        return dollars(self.cents)


class Refund(models.Model):
    order = models.ForeignKey(Order, models.PROTECT, related_name="refunds")
    key = models.CharField(max_length=100, unique=True, help_text="Keeps a retry from paying twice")
    cents = models.PositiveIntegerField()
    reason = models.CharField(max_length=200)
    # In the database, because a deployed agent cannot write to the shop's disk.
    photo = models.BinaryField()
    photo_name = models.TextField()
    approved_by = models.TextField()
    made = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Refund of {self.amount}"

    @property
    def amount(self) -> str:
        return dollars(self.cents)
