"""The forms and fields of the hosting pages."""
