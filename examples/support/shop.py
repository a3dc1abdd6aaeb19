"""The tools of a fictional shop. Refunds and mails are appended to a file, which stands for the world."""

import json
from pathlib import Path

from langchain_core.tools import tool

REQUEST = "My kettle from order A-17 arrived broken. Please refund it."
ORDERS = {
    "A-17": {"customer": "bo@example.com", "item": "copper kettle", "parcel": "P-4"},
    "B-23": {"customer": "kim@example.com", "item": "tea tray", "parcel": "P-9"},
}
# The price list is out of date: the kettle was sold for 180.
PRICES = {"copper kettle": 120, "tea tray": 35}
PARCELS = {"P-4": "was delivered, and reported as damaged", "P-9": "was delivered in good condition"}


@tool
def find_order(order: str) -> str:
    """Return an order's customer, item and parcel."""
    return json.dumps(ORDERS[order]) if order in ORDERS else f"There is no order {order}."


@tool
def look_up_price(item: str) -> str:
    """Return what an item costs."""
    return f"The {item} costs {PRICES[item]} euros." if item in PRICES else f"We do not sell {item}."


@tool
def track_parcel(parcel: str) -> str:
    """Return what became of a parcel."""
    return f"Parcel {parcel} {PARCELS.get(parcel, 'is unknown')}."


@tool
def read_policy() -> str:
    """Return the rules for refunds."""
    return "Goods that arrive broken are refunded in full. Other goods are not."


LOOKUPS = [find_order, look_up_price, track_parcel, read_policy]


def actions(outbox):
    """Return the tools that change the world. Each call adds a line of JSON to the file `outbox`."""

    def post(**entry):
        with Path(outbox).open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    @tool
    def refund(order: str, amount: float) -> str:
        """Pay an amount in euros back to an order's customer."""
        post(action="refund", order=order, amount=amount)
        return f"Refunded {amount:g} euros for order {order}."

    @tool
    def send_email(to: str, text: str) -> str:
        """Mail a customer."""
        post(action="email", to=to, text=text)
        return f"Sent to {to}."

    return [refund, send_email]
