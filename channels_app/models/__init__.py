from channels_app.models.deliveries import Delivery, Reach
from channels_app.models.driver_state import Value
from channels_app.models.leases import Lease

__all__ = ["Delivery", "Lease", "Reach", "Value"]
