import pytest

from react_agent import ToolError, tools
from tests.support.commands import get_observations
from tests.support.mock_server import Calls, MockResponse


def respond_as_open_meteo(request):
    if request.path == "/search":
        locations = {
            "Seattle": [
                {"name": "Seattle", "admin1": "Washington", "latitude": 47, "longitude": 0}
            ],
            "Miami": [
                {"name": "Miami", "admin1": "Florida", "latitude": 25, "longitude": 0},
                {"name": "Miami", "admin1": "Oklahoma", "latitude": 36, "longitude": 0},
            ],
        }.get(request.query["name"])
        return MockResponse({"results": locations} if locations else {"generationtime_ms": 1})
    high = 55 - int(request.query["latitude"])
    daily = {"time": ["2027-01-02"], "temperature_2m_max": [high], "temperature_2m_min": [None]}
    return MockResponse({"current": {"temperature_2m": 3, "weather_code": 63}, "daily": daily})


def test_weather_supports_parallel_calls(cli, model, mode, serve):
    url = serve(respond_as_open_meteo).url
    env = {
        "REACT_AGENT_GEOCODING_URL": f"{url}/search",
        "REACT_AGENT_FORECAST_URL": f"{url}/forecast",
    }
    model.script = [
        Calls([("weather", {"location": city}) for city in ("Seattle", "Miami")]),
        "Mild.",
    ]
    question = "How hot will it be today in Seattle? And in Miami?"
    result = cli("ask", question, "-T", "weather", "--mode", mode, "--json", env=env)
    seattle, miami = get_observations(result)
    assert seattle.startswith(
        "Seattle, Washington. Now: 3°C, rain.\nToday 2027-01-02: high 8°C, low unknown"
    )
    assert "Miami, Florida" in miami and "high 30°C" in miami
    assert "https://open-meteo.com/ (CC BY 4.0)" in result.stderr


def test_weather_reports_geocoded_location(serve):
    server = serve(respond_as_open_meteo)
    weather = tools.make_weather(f"{server.url}/search", f"{server.url}/forecast")
    for spelling in ("Miami, Oklahoma", "Miami Oklahoma"):
        assert weather(spelling, "fahrenheit", 3).startswith("Miami, Oklahoma. Now: 3°F")
    assert (
        server.received[-1].query.items()
        >= {"temperature_unit": "fahrenheit", "forecast_days": "3"}.items()
    )
    with pytest.raises(ToolError, match="No place"):
        weather("Nowhere")
