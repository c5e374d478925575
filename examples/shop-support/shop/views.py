from io import BytesIO

from django.contrib.auth.decorators import login_required
from django.db.models import Prefetch
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from .chat import AGENT_URL
from .models import Order, Refund


@login_required
@never_cache
def orders(request: HttpRequest) -> HttpResponse:
    refunds = Prefetch("refunds", Refund.objects.defer("photo"))
    own = Order.objects.filter(customer=request.user.pk).prefetch_related("items", refunds)
    return render(request, "shop/orders.html", {"orders": own, "agent_url": AGENT_URL})


@login_required
def photo(request: HttpRequest, number: int) -> FileResponse:
    refund = get_object_or_404(Refund, pk=number, order__customer=request.user.pk)
    # A customer supplied these bytes, so the browser saves them and never opens them as a page.
    return FileResponse(
        BytesIO(refund.photo),
        as_attachment=True,
        filename=refund.photo_name,
        content_type="application/octet-stream",
    )
