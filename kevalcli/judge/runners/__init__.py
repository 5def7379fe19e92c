"""A judge's runners, as it starts, drives and blames them."""
