"""Measure a page's overflow, computed styles and contrast in the browser."""

import re

PHONE = {"width": 360, "height": 740}

_CLIPPED = """() => [...document.body.querySelectorAll("*")].filter((element) => {
  const box = element.getBoundingClientRect();
  if (!element.checkVisibility() || !box.width || element.closest(".wide, select")) return false;
  const overflows = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
  return box.left < 0 || box.right > document.documentElement.clientWidth + 1 || overflows;
}).map((element) => element.outerHTML.slice(0, 120))"""


def clipped(page):
    """Return the elements that overflow the viewport or their box, except in scrolling tables."""
    return page.evaluate(_CLIPPED)


def style(locator, name):
    return locator.first.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(first, second):
    """Return the WCAG contrast ratio of two colours. Body text needs 4.5."""
    darker, lighter = sorted(map(luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)
