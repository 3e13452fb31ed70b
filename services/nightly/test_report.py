import unittest

from report import average_order


class AverageOrder(unittest.TestCase):
    def test_an_ordinary_day(self):
        self.assertEqual(average_order([10, 30]), 20)

    def test_a_day_without_orders(self):
        self.assertEqual(average_order([]), 0)
