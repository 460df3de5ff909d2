"""Orders, and when they may be returned."""

from dataclasses import dataclass
from datetime import datetime, timedelta

RETURN_PERIOD = timedelta(days=30)


@dataclass
class Order:
    item: str
    placed: datetime


def place(item: str) -> Order:
    return Order(item, datetime.utcnow())


def is_returnable(order: Order) -> bool:
    return datetime.utcnow() - order.placed <= RETURN_PERIOD
