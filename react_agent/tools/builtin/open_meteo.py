"""The `weather` tool, on Open-Meteo."""

import os
from functools import partial
from typing import Any, Literal

from react_agent.errors import ToolError, ToolUnavailableError
from react_agent.events import Source
from react_agent.tools.builtin import web
from react_agent.tools.definition import Sourced, Tool

GEOCODING_URL = "https://geocoding-api.open-meteo.com/v1/search"
FORECAST_URL = "https://api.open-meteo.com/v1/forecast"
MAX_DAYS = 16

_SOURCE = Source("Open-Meteo", "https://open-meteo.com/", "CC BY 4.0")
_DAILY = ("temperature_2m_min", "temperature_2m_max", "precipitation_sum", "weather_code")
# The first WMO code of each condition.
_CONDITIONS = {
    0: "clear",
    1: "mainly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    51: "drizzle",
    56: "freezing drizzle",
    61: "rain",
    66: "freezing rain",
    71: "snow",
    80: "showers",
    85: "snow showers",
    95: "thunderstorm",
    96: "thunderstorm with hail",
}


def make_weather(geocoding_url: str = "", forecast_url: str = "") -> Tool:
    """Return a `weather` tool. The URLs may point to a self-hosted Open-Meteo."""

    def weather(
        location: str, unit: Literal["celsius", "fahrenheit"] = "celsius", days: int = 1
    ) -> str:
        """Get the weather now and the forecast for a city."""
        if not 1 <= days <= MAX_DAYS:
            raise ToolError(f"days must be from 1 to {MAX_DAYS}.")
        geocoder = geocoding_url or os.environ.get("REACT_AGENT_GEOCODING_URL") or GEOCODING_URL
        forecaster = forecast_url or os.environ.get("REACT_AGENT_FORECAST_URL") or FORECAST_URL
        try:
            site = _geocode_location(geocoder, location)
            query = {
                **{key: site[key] for key in ("latitude", "longitude")},
                "timezone": "auto",
                "current": "temperature_2m,weather_code",
                "daily": ",".join(_DAILY),
                "forecast_days": days,
                "temperature_unit": unit,
            }
            return Sourced(
                _format_forecast(site, _fetch_json(forecaster, query), f"°{unit[0].upper()}"),
                _SOURCE,
            )
        except LookupError, TypeError:
            raise ToolUnavailableError("Open-Meteo sent no forecast. Try later.") from None

    return Tool(weather, read_only=True)


def _fetch_json(url: str, query: dict[str, Any]) -> dict[str, Any]:
    response = web.get("Open-Meteo", url, query)
    if response.status == 400:
        raise ToolError(f"Open-Meteo refused that: {response.body[:200].decode(errors='replace')}")
    return response.parse_json()


def _geocode_location(url: str, location: str) -> dict[str, Any]:
    """The geocoder needs an exact qualifier, so a failed query is retried with fewer words."""
    city, words = location.partition(",")[0].strip(), location.replace(",", " ").split()
    fallback_names = [city] if "," in location else [" ".join(words[:-n]) for n in (1, 2)]
    for name in filter(None, [location.strip(), *fallback_names]):
        if sites := _fetch_json(url, {"name": name, "count": 10}).get("results"):
            qualifier = {word.casefold() for word in words} - set(name.casefold().split())
            return dict(max(sites, key=partial(_count_matching_words, qualifier)))
    raise ToolError(f"No place is called {location!r}. Try a nearby city, or another spelling.")


def _count_matching_words(words: set[str], site: dict[str, Any]) -> int:
    return len(words & set(_format_location(site).replace(",", "").casefold().split()))


def _format_location(site: dict[str, Any]) -> str:
    return ", ".join(
        dict.fromkeys(site[key] for key in ("name", "admin1", "country") if key in site)
    )


def _format_forecast(site: dict[str, Any], forecast: dict[str, Any], unit_symbol: str) -> str:
    now, daily = forecast["current"], forecast["daily"]
    current = _format_amount(now["temperature_2m"], unit_symbol) + _format_condition(
        now.get("weather_code")
    )
    lines = [f"{_format_location(site)}. Now: {current}."]
    for index, date in enumerate(daily["time"]):
        low, high, rain, code = (daily[key][index] if key in daily else None for key in _DAILY)
        day = ("Today ", "Tomorrow ", "")[min(index, 2)] + date
        lines.append(
            f"{day}: high {_format_amount(high, unit_symbol)}, "
            f"low {_format_amount(low, unit_symbol)}, "
            f"precipitation {_format_amount(rain, ' mm')}{_format_condition(code)}."
        )
    return "\n".join(lines)


def _format_amount(value: float | None, unit: str) -> str:
    return "unknown" if value is None else f"{value}{unit}"


def _format_condition(code: int | None) -> str:
    return (
        ""
        if code is None
        else ", " + _CONDITIONS[max(first for first in _CONDITIONS if first <= code)]
    )


weather = make_weather()
