"""These fail until the shop's times have a zone."""

import unittest
from datetime import datetime, timezone

import coupons
import orders


class ShopTest(unittest.TestCase):
    def test_a_new_order_has_a_zone_and_may_be_returned(self) -> None:
        order = orders.place("kettle")
        self.assertEqual(order.placed.tzinfo, timezone.utc)
        self.assertTrue(orders.is_returnable(order))

    def test_an_old_order_may_not_be_returned(self) -> None:
        order = orders.Order("kettle", datetime(2020, 1, 1, tzinfo=timezone.utc))
        self.assertFalse(orders.is_returnable(order))

    def test_a_coupon_expires_in_its_own_zone(self) -> None:
        self.assertTrue(coupons.has_expired("2020-01-01T00:00:00+09:00"))
        self.assertFalse(coupons.has_expired("2999-01-01T00:00:00-08:00"))
