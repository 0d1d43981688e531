"""A shop's support desk. Its functions only report, so every run starts from the same state."""

from typing import Literal

from react_agent import tool

_ORDERS = {
    "A-1001": {"item": "kettle", "total": 24.5, "status": "delivered"},
    "A-1002": {"item": "lamp", "total": 39.0, "status": "shipped", "tracking_code": "ZX-77"},
    "A-1003": {"item": "rug", "total": 80.0, "status": "packing"},
    "A-1004": {"item": "chair", "total": 112.0, "status": "packing"},
}


@tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order's item, total, status and tracking code."""
    if order_id not in _ORDERS:
        raise ValueError(f"There is no order {order_id}.")
    return _ORDERS[order_id]


@tool(read_only=True)
def track_parcel(tracking_code: str) -> str:
    """Say where a parcel is. The code comes from its order."""
    return "At the depot in Leeds." if tracking_code == "ZX-77" else "No parcel has that code."


def refund(order_id: str, amount: float, reason: Literal["damaged", "late", "unwanted"]) -> str:
    """Pay money back for an order."""
    return f"Refunded {amount:.2f} for the {find_order(order_id)['item']} ({reason})."


def cancel_order(order_id: str) -> str:
    """Cancel an order that has not been shipped."""
    return "Cancelled." if find_order(order_id)["status"] == "packing" else "It has already left."


def change_address(order_id: str, address: str) -> str:
    """Send an order to another address."""
    return f"The {find_order(order_id)['item']} will go to {address}."


def open_ticket(summary: str, priority: Literal["normal", "urgent"] = "normal") -> str:
    """Pass a problem on to a person."""
    return f"Opened {priority} ticket 311: {summary}"
