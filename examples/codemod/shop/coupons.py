"""Coupons, whose expiry comes from the payment provider with its time zone."""

from datetime import datetime


def has_expired(expiry: str) -> bool:
    return datetime.fromisoformat(expiry) < datetime.utcnow()
