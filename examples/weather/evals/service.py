import httpx

from agentserve import Context, Trial, case

from ..agent.tools.get_weather import get_weather
from ..agent.tools.set_report_city import set_report_city

OSLO = {"name": "Oslo", "country": "Norway", "latitude": 59.91, "longitude": 10.75}
NOW = {"temperature_2m": -3.5, "weather_code": 71, "wind_speed_10m": 12.0}


def open_meteo(request: httpx.Request) -> httpx.Response:
    is_search = request.url.path.endswith("/search")
    return httpx.Response(200, json={"results": [OSLO]} if is_search else {"current": NOW})


@case
async def test(t: Trial) -> None:
    """A tool is a function, so a case can call it with a `Context` of its own."""
    ctx = Context(http=httpx.AsyncClient(transport=httpx.MockTransport(open_meteo)))
    weather = await get_weather(ctx, "oslo")
    t.check(weather, {"place": "Oslo, Norway", "sky": "snow", "celsius": -3.5, "wind_kmh": 12.0})
    await set_report_city(ctx, "oslo")
    t.check(await ctx.kv.shared.get("report_city"), "Oslo")
