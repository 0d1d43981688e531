import pytest

from react_agent import ToolError, tools
from react_agent.errors import ToolUnavailableError
from tests.support.mock_server import MockResponse


@pytest.mark.parametrize(
    ("status", "error_type", "message"),
    [
        (501, ToolError, "Reword it. Try pi"),
        (401, ToolUnavailableError, "AppID"),
        (500, ToolUnavailableError, "500"),
    ],
)
def test_wolfram_redacts_appid(serve, caplog, status, error_type, message):
    caplog.set_level("DEBUG")
    replies = [MockResponse("Try pi APPID-12345", status), MockResponse("Result: 3.14")]
    server = serve(lambda _: replies.pop())
    wolfram = tools.make_wolfram("APPID-12345", server.url)
    assert wolfram("pi & e") == "Result: 3.14"
    assert server.received[0].query["input"] == "pi & e"
    assert server.received[0].headers["authorization"] == "Bearer APPID-12345"
    with pytest.raises(error_type, match=message) as exception_info:
        wolfram("?")
    assert "APPID-12345" not in str(exception_info.value) + caplog.text
